import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.recovery.witness")

from tests.recovery.world import World  # noqa: E402


@pytest.fixture
def world(box):
    return World(box)


@pytest.fixture
def other_filesystem(world):
    memory = Path("/dev/shm")
    if not memory.is_dir() or memory.stat().st_dev == world.box.root.stat().st_dev:
        pytest.skip("there is no second filesystem")
    with tempfile.TemporaryDirectory(dir=memory) as directory:
        world.roots.append(Path(directory, "trees"))
        yield world.roots[-1]

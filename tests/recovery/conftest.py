import pytest

pytest.register_assert_rewrite("tests.recovery.witness")

from tests.recovery.world import World  # noqa: E402


@pytest.fixture
def world(box):
    return World(box)


@pytest.fixture
def other_filesystem(world, other_filesystem):
    world.roots.append(other_filesystem / "trees")
    return world.roots[-1]

import importlib
import os
import pkgutil
import tempfile
from pathlib import Path

import pytest

import cleanupd
from tests.support.box import Box, environment


def pytest_collection_modifyitems(items):
    """Starts the longest tests first, so that no worker is still at one when the others are done."""
    items.sort(key=lambda item: not (item.get_closest_marker("no_cover") or item.path.name == "test_real_gitea.py"))


@pytest.fixture(autouse=True, scope="session")
def _imported():
    """cleanupd imports late, and a module first imported under a frozen clock would keep the fake `datetime`."""
    for module in pkgutil.walk_packages(cleanupd.__path__, "cleanupd."):
        importlib.import_module(module.name)


@pytest.fixture(autouse=True)
def _isolated(request, tmp_path_factory, monkeypatch):
    """No test sees the real home, checkout, tokens or proxies."""
    empty = tmp_path_factory.mktemp("nowhere")
    wanted = environment(empty)
    # Tracing is slow, so it follows only the daemon's children, which run code that nothing else does.
    if request.config.getoption("cov_source") and request.path.parent.name == "service":
        top = request.config.rootpath
        wanted |= {"COVERAGE_PROCESS_START": str(top / "pyproject.toml"), "COVERAGE_FILE": str(top / ".coverage")}
    for name in os.environ.keys() - wanted.keys():
        monkeypatch.delenv(name)
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(empty)


@pytest.fixture
def box(tmp_path, monkeypatch):
    made = Box(tmp_path)
    monkeypatch.setenv("HOME", str(made.home))
    monkeypatch.chdir(made.root)
    yield made
    made.close()
    assert made.github.rejected == []


@pytest.fixture
def app(box):
    return box.project()


@pytest.fixture
def other_filesystem(box):
    """A directory in memory if the box is on the disk, and the other way round."""
    places = (it for it in ("/dev/shm", tempfile.gettempdir()) if os.access(it, os.W_OK))
    place = next((it for it in places if os.stat(it).st_dev != box.root.stat().st_dev), None)
    if place is None:
        pytest.skip("there is no second filesystem")
    with tempfile.TemporaryDirectory(dir=place) as path:
        yield Path(path).resolve()

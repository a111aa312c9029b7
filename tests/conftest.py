import gc
import importlib
import os
import pkgutil
import shutil
import tempfile
from pathlib import Path

import freezegun
import pytest

import cleanupd
from tests.support.box import Box, environment

gc.set_threshold(50_000)  # as the command does; at the default, much of the time for imports goes into collections
# Each freeze searches every loaded module for clocks. These packages are large, and have none that matters here.
freezegun.configure(
    extend_ignore_list=[
        "graphql",
        "hypothesis",
        "langchain",
        "langgraph",
        "langsmith",
        "pydantic",
        "pygments",
        "sqlalchemy",
    ]
)


def pytest_collection_modifyitems(items):
    """Starts the longest tests first, so that no worker is still at one when the others are done."""
    items.sort(key=lambda item: not (item.get_closest_marker("no_cover") or item.path.name == "test_real_gitea.py"))


@pytest.fixture(autouse=True, scope="session")
def _imported():
    """cleanupd imports late, and a module first imported under a frozen clock would keep the fake `datetime`."""
    for module in pkgutil.walk_packages(cleanupd.__path__, "cleanupd."):
        importlib.import_module(module.name)
    tempfile.gettempdir()  # its first call writes a file, which a crash test would count as a step
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _short_search(tmp_path_factory):
    """Git is started tens of thousands of times, and each directory before it on PATH costs a failed exec."""
    folder = tmp_path_factory.mktemp("bin")
    for name in ("git", "bash"):
        (folder / name).symlink_to(shutil.which(name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(scope="session")
def new_repos():
    return {}


@pytest.fixture(autouse=True)
def _isolated(request, homes, monkeypatch):
    """No test sees the real home, checkout, tokens or proxies."""
    empty = Path(tempfile.mkdtemp(dir=homes))  # pytest's `mktemp` would list all the earlier ones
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
def box(tmp_path, monkeypatch, new_repos):
    made = Box(tmp_path, new_repos=new_repos)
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

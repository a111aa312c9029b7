from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.forges.rig import Rig


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between retries, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr("cleanupd.forges.api.time", SimpleNamespace(sleep=noted.append))
    return noted


@pytest.fixture(params=["github", "gitea", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def github():
    with closing(Rig("github")) as rig:
        yield rig


@pytest.fixture
def gitea():
    with closing(Rig("gitea")) as rig:
        yield rig


@pytest.fixture
def gitlab():
    with closing(Rig("gitlab")) as rig:
        yield rig

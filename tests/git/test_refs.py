import pytest

from cleanupd.git.refs import clashing_ref, read_ref
from cleanupd.git.run import Git


@pytest.mark.parametrize("packing", ["true", "git pack-refs --all"])
def test_refs_are_found_whether_loose_or_packed(app, packing):
    app.sh(f"git branch fix/one; git branch topic; git symbolic-ref refs/heads/master refs/heads/main; {packing}")
    git_dir, tip = app.path / ".git", app.sh("git rev-parse main")

    def answers(function, *names):
        return [function(Git(), git_dir, f"refs/heads/{name}") for name in names]

    assert answers(read_ref, "topic", "fix/one", "master") == [tip, tip, "refs/heads/main"]
    assert answers(read_ref, "top", "fix", "topic/more", "other") == [None] * 4
    assert answers(clashing_ref, "fix", "topic/a/b") == ["refs/heads/fix/one", "refs/heads/topic"]
    assert answers(clashing_ref, "fi", "fix/two", "topic") == [None] * 3

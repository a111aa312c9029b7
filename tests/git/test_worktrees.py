"""The registry remembers what it has read, so each test changes the repo between two questions."""

import shutil

import pytest

from cleanupd.git.run import Git
from cleanupd.git.worktrees import WorktreeIndex


@pytest.mark.parametrize("arrival", ["git worktree add -q {0} -b new", "git worktree move {1} {0}"])
def test_worktree_that_came_to_a_path_meanwhile_is_found(box, app, arrival):
    registry, git_dir, path = WorktreeIndex(), app.path / ".git", box.root / "wanted"
    other = app.worktree("other")
    assert registry.admin_of(git_dir, path) is None
    app.sh(arrival.format(path, other))
    assert str(registry.admin_of(git_dir, path)) == box.sh("git rev-parse --absolute-git-dir", path)


def test_registration_counts_without_its_directory_and_until_it_is_pruned(app):
    registry, git_dir, tree = WorktreeIndex(), app.path / ".git", app.worktree("a")
    shutil.rmtree(tree)
    assert registry.admin_of(git_dir, tree) == git_dir / "worktrees" / tree.name
    app.sh("git worktree prune")
    assert registry.admin_of(git_dir, tree) is None


@pytest.mark.parametrize(
    "change",
    [
        "git switch -q wanted",
        "git worktree add -q ../new wanted",
        "git symbolic-ref refs/heads/alias refs/heads/wanted; git symbolic-ref HEAD refs/heads/alias",
        "git switch -q wanted; git bisect start; git switch -q --detach",
    ],
)
def test_branch_that_came_into_use_meanwhile_is_in_use(box, app, change):
    registry, git_dir, tree = WorktreeIndex(), app.path / ".git", app.worktree("other")
    app.sh("git branch wanted")
    assert not registry.is_in_use(Git(), git_dir, "wanted", is_new=False)
    box.sh(change, tree)
    assert registry.is_in_use(Git(), git_dir, "wanted", is_new=False)

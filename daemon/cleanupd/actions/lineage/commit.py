"""Commits moves of tracked lineage, and nothing else that the user has staged. It never pushes."""

from collections.abc import Sequence

from cleanupd.git.layout import list_worktrees, paused_operation
from cleanupd.git.run import Git, GitError
from cleanupd.model.entry import ArchiveEntry
from cleanupd.model.repo import Repo
from cleanupd.observe.moves import COMMIT_MESSAGE, files_left_behind, files_moved, paths_of_move
from cleanupd.policy.lineage_rules import unsettled
from cleanupd.trash import store


def settle_moves(git: Git, repo: Repo, entries: Sequence[ArchiveEntry]) -> list[ArchiveEntry]:
    """Commits them if the mode is `commit`. Returns those that still await a commit."""
    primary, linked = list_worktrees(git, repo.git_dir)
    assert repo.primary
    now = next((tree for tree in (primary, *linked) if tree and tree.admin == repo.primary.admin), None)
    if now is None or unsettled(repo, now, paused_operation(git, now.admin)):
        return list(entries)
    waiting = {entry.path: files for entry in entries if (files := files_left_behind(git, entry))}
    if repo.settings.lineage.tracked == "commit":
        checkout = git.at(repo.primary.admin, repo.primary.path)
        ready = [entry for entry in entries if entry.path in waiting and not _only_staged(checkout, entry)]
        if ready:
            _commit(checkout, [(entry, waiting.pop(entry.path)) for entry in ready])
    for entry in entries:
        if entry.path not in waiting:
            store.amend(entry, uncommitted_in=None)
    return [entry for entry in entries if entry.path in waiting]


def _only_staged(git: Git, entry: ArchiveEntry) -> bool:
    """Whether the index has a version of a file that is neither committed nor on disk. Committing would drop it."""
    staged = git("diff-index", "--cached", "--diff-filter=AM", "-z", "HEAD", "--", paths_of_move(entry)[0]).split("\0")
    for about, path in zip(staged[:-1:2], staged[1::2], strict=True):
        moved = files_moved(entry, [path])
        if not moved or git("hash-object", "--", *moved, ok=(0, 128)).strip() != about.split()[3]:
            return True
    return False


def _commit(git: Git, moves: Sequence[tuple[ArchiveEntry, list[str]]]) -> None:
    folders, files = [], []
    for entry, tracked in moves:
        source, destination = paths_of_move(entry)
        folders += [source, destination]
        # By name, so that a tracked file stays tracked even where its new place is ignored.
        files += [*tracked, *files_moved(entry, tracked)]
        files += git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", destination)
    git("update-index", "--add", "--remove", "-z", "--stdin", stdin="".join(f"{path}\0" for path in files))
    try:
        staged = git("diff-index", "--cached", "--name-only", "--no-renames", "-z", "HEAD", "--", *folders)
        if staged:
            git("commit", "--only", "-m", COMMIT_MESSAGE, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=staged)
    except GitError:
        git("reset", "-q", "--", *folders)  # or the user's next commit would take the move along
        raise

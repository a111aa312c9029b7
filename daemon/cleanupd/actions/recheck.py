"""The last check, made once a worktree is in the trash and no new work can reach it by its path."""

from collections.abc import Sequence
from dataclasses import replace

from cleanupd.git.layout import list_worktrees, paused_operation
from cleanupd.git.refs import private_objects, read_refs
from cleanupd.git.run import Git
from cleanupd.model.facts import Candidate, Proof, Users
from cleanupd.model.manifest import Entry
from cleanupd.model.repo import Repo
from cleanupd.observe.candidates import is_missing, read_reflogs
from cleanupd.observe.inspection import Inspector
from cleanupd.policy.plan import Decision, decide_removal
from cleanupd.session import Session
from cleanupd.system.parallel import in_parallel
from cleanupd.system.processes import find_users

_MOVED = Proof(False, "unmerged-commits", "it has new commits or another branch since the check")


def commits_visited(git: Git, candidate: Candidate) -> set[str]:
    """Every commit that could only be found again through this worktree or branch."""
    head_log, branch_log = read_reflogs(git, candidate)
    commits = {commit for entry in (*head_log, *branch_log) for commit in (entry.old, entry.new) if commit.strip("0")}
    if candidate.worktree:
        commits |= private_objects(git, candidate.worktree.admin, candidate.repo.uses_reftable)
    return commits


def check_again(
    session: Session, repo: Repo, batch: Sequence[tuple[Candidate, Entry, set[str]]]
) -> list[Decision[Candidate]]:
    """By the same rules as the first time, on fresh facts. Each comes with its entry and the commits pinned for it."""
    git = session.git
    users = find_users(entry.tree for _, entry, _ in batch if entry.manifest.mode is not None)
    linked = list_worktrees(git, repo.git_dir)[1]
    heads = {tree.admin: (tree.path, tree.tip, tree.branch, tree.born_ns) for tree in linked}
    tips, _ = read_refs(git.at(repo.git_dir), "refs/heads")
    inspector = Inspector(session, [replace(repo, linked=tuple(linked))], session.now())

    def look(job: tuple[Candidate, Entry, set[str]]) -> Decision[Candidate]:
        candidate, entry, pinned = job
        candidate, tree = replace(candidate, grace=0), candidate.worktree
        if tree is None:
            unmoved = tips.get(f"refs/heads/{candidate.branch}") == candidate.tip
        else:
            unmoved = heads.get(tree.admin) == (tree.path, tree.tip, tree.branch, tree.born_ns)
        if not (unmoved and commits_visited(git, candidate) <= pinned):
            candidate = replace(candidate, proof=_MOVED)
        elif tree and candidate.missing_since is not None and not is_missing(tree):
            candidate = replace(candidate, proof=Proof(False, "unmerged-commits", "its directory has just come back"))
        elif tree:
            fresh = replace(
                candidate, operation=paused_operation(git, tree.admin), users=users.get(entry.tree, Users())
            )
            candidate = inspector.inspect(fresh, moved_to=entry.tree)
        return decide_removal(candidate, inspector.now)

    return in_parallel(look, batch)

"""Holds and registrations."""

from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.remotes import parse_pull_url
from cleanupd.ledger.marks import change_marks, read_marks
from cleanupd.ledger.repos import remember_repos
from cleanupd.locations import spellings
from cleanupd.model.facts import PullRef
from cleanupd.model.marks import Mark
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.request import Request
from cleanupd.observe.facts import find_sites, marks_by_repo, observe_repos
from cleanupd.observe.targets import Target, UnknownTarget, resolve_target
from cleanupd.session import Session


def find_target(session: Session, text: str, repos: tuple[str, ...] = ()) -> Target:
    request = Request(targets=(text,), repos=repos)
    found = observe_repos(session, find_sites(session, request), request)
    if session.errors:
        raise CleanupdError(session.errors[0])
    return resolve_target(text, found)


def hold(session: Session, target: Target) -> None:
    born_ns = target.worktree.born_ns if target.worktree else 0
    change_marks(
        session.ledger, add=[Mark("hold", *target.key, born_ns, session.now())], drop=_holds_on(session, target)
    )


def release(session: Session, text: str, repos: tuple[str, ...]) -> tuple[str, bool]:
    """The target's name, and whether it was held."""
    try:
        target = find_target(session, text, repos)
        name, holds = target.name, _holds_on(session, target)
    except UnknownTarget:
        # A hold on a branch or a lineage folder stays while that is away, as on a checkout of another branch.
        holds = [m for m in read_marks(session.ledger) if m.type == "hold" and m.target in (text, *spellings(text))]
        if not holds:
            raise
        name = holds[0].target
    change_marks(session.ledger, drop=holds)
    return name, bool(holds)


def register(session: Session, text: str, url: str, issue: int | None) -> tuple[Target, PullRef]:
    pull, target = parse_pull(session, url), find_target(session, text)
    if target.worktree is None:
        raise UsageError(f"{text} is not a worktree. Give the path of a linked worktree.")
    record_registration(session, target.repo, target.worktree, pull, issue)
    return target, pull


def unregister(session: Session, path: str) -> str:
    """Drops a repo's registrations, so that it is swept only if the config names it."""
    request = Request(repos=(path,))
    repos = observe_repos(session, find_sites(session, request), request)
    if not repos:
        raise CleanupdError(session.errors[0])
    name = str(repos[0].path)
    change_marks(
        session.ledger, drop=[m for m in read_marks(session.ledger) if (m.type, m.repo) == ("registration", name)]
    )
    remember_repos(session.ledger, repos, joined=False)
    return name


def parse_pull(session: Session, url: str) -> PullRef:
    # The URL is not quoted back: it may hold credentials.
    pull = parse_pull_url(url)
    if pull is None:
        raise UsageError("that is not the URL of a PR. Write one like https://github.com/OWNER/REPO/pull/12.")
    if not session.forges.knows(pull.repo.host):
        raise UsageError(f"{pull.repo.host} is not a known forge. Add a [[forge]] for it to the config.")
    return pull


def record_registration(session: Session, repo: Repo, tree: Worktree, pull: PullRef, issue: int | None) -> None:
    earlier = marks_by_repo(session, [repo])[repo.path].on("registration", "worktree", tree.path)
    mark = Mark("registration", str(repo.path), "worktree", str(tree.path), tree.born_ns, session.now(), pull, issue)
    remember_repos(session.ledger, [repo], joined=True)
    change_marks(session.ledger, add=[mark], drop=[earlier] if earlier else [])


def _holds_on(session: Session, target: Target) -> list[Mark]:
    mark = marks_by_repo(session, [target.repo])[target.repo.path].on("hold", target.kind, target.name)
    return [mark] if mark else []

"""Checks each trash entry before its scheduled purge, in case the entry holds the only copy of some work."""

from contextlib import suppress
from dataclasses import replace

from cleanupd.errors import CleanupdError, StepError, describe
from cleanupd.git.objects import has_commits_not_in, list_tree
from cleanupd.git.run import GitError
from cleanupd.model.entry import Entry, TrunkProof, WorktreeEntry
from cleanupd.model.facts import Submodule
from cleanupd.model.questions import Unanswered
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.model.sweep import Facts
from cleanupd.observe.caches import find_ignored_work
from cleanupd.observe.contents import FileListing
from cleanupd.policy.maintenance import past_retention
from cleanupd.policy.plan import MOST_PATHS_REPORTED, describe_ignored_work
from cleanupd.session import Session
from cleanupd.system.disk import is_real_directory
from cleanupd.text import format_list


def with_purge_checks(session: Session, facts: Facts) -> Facts:
    """Adds to the facts which expired entries must stay in the trash, and warns of each."""
    repos = {repo.git_dir: repo for repo in facts.repos}
    to_park, unreported_work = {}, {}
    for entry in past_retention(facts, session.config.trash):
        why, work = _check(session, repos[entry.git_dir], entry)
        undo_hint = f"`cleanupd undo {entry.action}` brings it back."
        if why:
            to_park[entry.path] = why
            session.warnings.append(f"{entry.target} is parked instead of purged, as {why}. {undo_hint}")
        elif work:
            unreported_work[entry.path] = work[:MOST_PATHS_REPORTED]
            fate = describe_ignored_work(work, facts.now, session.config.trash)
            session.warnings.append(f"{entry.target} stays in the trash a while longer: {fate}. {undo_hint}")
    return replace(facts, to_park=to_park, unreported_work=unreported_work)


def _check(session: Session, repo: Repo, entry: Entry) -> tuple[str | None, tuple[str, ...]]:
    """Returns why an entry must be parked, or None, and its overlooked ignored work. A failed check parks it too."""
    try:
        if entry.trunk_proof and (commit := _commit_in_no_trunk(session, repo, entry.trunk_proof)):
            return f"no trunk has its commit {commit[:8]} any more", ()
        work = _overlooked_work(session, repo, entry) if isinstance(entry, WorktreeEntry) else ()
    except (CleanupdError, OSError) as error:
        return f"it could not be checked again ({describe(error)})", ()
    if work and entry.reason == Reason.EMPTY:
        return f"it was removed as empty, but has ignored work: {format_list(work)}", work
    return None, work


def _commit_in_no_trunk(session: Session, repo: Repo, proof: TrunkProof) -> str | None:
    from cleanupd.forges.landings import Landings

    git = session.git.at(repo.git_dir)
    tips = [tip for _, tip in repo.all_trunks]
    with suppress(GitError):  # a gc has dropped an old tip
        if proof.trunk_tips and not any(has_commits_not_in(git, old, tips) for old in proof.trunk_tips):
            return None  # the trunks have only moved forward
    landings = Landings(git, repo.git_dir, session.memos, repo.all_trunks).of(proof.commits)
    for landing in landings.values():
        if isinstance(landing, Unanswered):
            raise StepError(landing.why)
    return next((commit for commit, landing in landings.items() if landing is None), None)


def _overlooked_work(session: Session, repo: Repo, entry: WorktreeEntry) -> tuple[str, ...]:
    """Finds the ignored work in an entry that version 0.2 removed as merged or empty without looking for any."""
    if entry.may_hold_unfinished_work or entry.ignored_work is not None or not is_real_directory(entry.tree):
        return ()
    listing = FileListing(tracked=set(list_tree(session.git.at(entry.git_dir), entry.tip)))
    for module in entry.submodules:
        git_dir = entry.admin / module.git_dir
        listing.submodules.append(Submodule(module.path, git_dir))
        listing.tracked.update(f"{module.path}/{path}" for path in list_tree(session.git.at(git_dir, git_dir), "HEAD"))
    rescued = repo.settings.lineage.stages
    return find_ignored_work(entry.tree, listing, rescued, repo, session.config.trash)

"""From a request to all the facts that deciding needs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cleanupd.errors import UsageError, describe
from cleanupd.ledger.journal import unfinished_intents
from cleanupd.ledger.state import known_repos, read_marks
from cleanupd.locations import spellings
from cleanupd.model.entry import parked_on
from cleanupd.model.facts import Candidate, Folder, Proof
from cleanupd.model.observed import Facts
from cleanupd.model.questions import PullNumbered
from cleanupd.model.repo import Repo
from cleanupd.model.report import Ground, Reason
from cleanupd.model.request import Handover, Request
from cleanupd.model.state import Mark, RepoMarks
from cleanupd.observe.agent_records import AgentRecords
from cleanupd.observe.candidates import list_candidates, read_candidate
from cleanupd.observe.inspection import Inspector
from cleanupd.observe.last_check import with_last_checks
from cleanupd.observe.lineage import active_folders, name_folder, read_folder
from cleanupd.observe.proofs import add_proofs
from cleanupd.observe.repos import RepoFinder, read_repos
from cleanupd.observe.room import compactable_for_room
from cleanupd.observe.survey import Subjects, each_readable, look_inside
from cleanupd.observe.targets import Target, resolve_target
from cleanupd.observe.trimming import due_for_trimming, named_for_trimming
from cleanupd.session import Session
from cleanupd.system.disk import is_real_directory
from cleanupd.system.platforms import current as platform

_ONLY_FOR_WORKTREES = {Ground.PARKED: "park", Ground.TRIMMED: "trim"}


def locate_repos(session: Session, request: Request) -> RepoFinder:
    sites = RepoFinder(session.config)
    sites.add_named(request.repos)
    if request.repos:
        return sites
    # A target's path tells its repo. Only a bare name has to be looked for in all of them.
    placed = [sites.add_around(target) for target in request.targets]
    if not (placed and all(placed)):
        sites.add_usual([known.path for known in known_repos(session.ledger) if known.joined], request.use_cwd)
        if request.targets:
            sites.add_around(".")
    if request.use_cwd and not (sites or sites.problems or session.config.roots or request.targets):
        raise UsageError(
            "no repo to sweep. Run this in a git repo, pass --repo, or write a config with `cleanupd init`."
        )
    return sites


def observe_repos(session: Session, sites: RepoFinder, request: Request) -> list[Repo]:
    session.setup.progress("Reading repos")
    repos, problems = read_repos(session.git, sites, session.forges.hosts)
    if request.targets and repos:
        session.warnings += (*sites.problems, *problems)
    else:
        session.errors += (*sites.problems, *problems)
    return repos


def observe(session: Session, sites: RepoFinder, request: Request) -> Facts:
    repos = observe_repos(session, sites, request)
    marks = marks_by_repo(session, repos)
    handover = request.handover
    also_ask = []
    if handover:
        listed = _handed_over(session, repos, marks, handover)
        if handover.pull:
            also_ask.append(PullNumbered(handover.pull.repo, handover.pull.number))
    else:
        listed = _selected(session, repos, marks, request)

    now = session.now()
    candidates = read_candidates(session, listed.candidates, marks, now)
    folders = listed.folders
    if not handover:
        folders = each_readable(session, lambda it: read_folder(it, session.forges.hosts), folders)
    subjects = add_proofs(session, Subjects(candidates, folders), also_ask, request.thorough)

    thorough = Inspector(session, repos, now, thorough=True)
    if request.ground is Ground.TRIMMED:
        to_trim = named_for_trimming(session, subjects, thorough, request.idle)
        return Facts(now, repos, marks, to_trim=to_trim)
    inspector = thorough if request.thorough or request.stop_processes else Inspector(session, repos, now)
    subjects = look_inside(session, subjects, inspector, request.idle)
    facts = Facts(now, repos, marks, subjects.candidates, subjects.folders)
    if not (request.ground or handover):
        facts = replace(facts, to_trim=due_for_trimming(session, facts.candidates, thorough, not request.narrowed))
    return facts if request.narrowed else _with_trash(session, facts)


def read_candidates(
    session: Session, listed: Sequence[Candidate], marks: Mapping[Path, RepoMarks], now: float
) -> list[Candidate]:
    records = AgentRecords()

    def read(candidate: Candidate) -> Candidate:
        candidate = read_candidate(session.git, candidate, marks[candidate.repo.path], now)
        return records.add_to(candidate, candidate.worktree.path) if candidate.worktree else candidate

    return each_readable(session, read, listed)


def _with_trash(session: Session, facts: Facts) -> Facts:
    entries = []
    on_full_disks = set()
    for repo in facts.repos:
        mine = session.trash.entries(repo.git_dir, session.warnings)
        entries += mine
        on_full_disks |= {entry.path for entry in compactable_for_room(repo, mine)}
    # Recovery sees to a compaction that has begun.
    begun = {intent.entry.path for intent in unfinished_intents(session.ledger) if intent.verb == "compact"}
    facts = replace(facts, entries=entries, is_partial=False, being_compacted=begun, on_full_disks=on_full_disks)
    return with_last_checks(session, replace(facts, uptime=platform.read_uptime()))


def marks_by_repo(session: Session, repos: list[Repo]) -> dict[Path, RepoMarks]:
    stored: dict[str, list[Mark]] = defaultdict(list)
    for mark in read_marks(session.ledger):
        stored[mark.repo].append(mark)
    # A hold in the ledger names its repo by path. Once that is renamed, only its worktree's birth tells whose it is.
    gone = [marks for path, marks in stored.items() if not os.path.exists(path)]
    if homeless := [mark for marks in gone for mark in marks if (mark.type, mark.kind) == ("hold", "worktree")]:
        for repo in repos:
            births = {worktree.born_ns for worktree in repo.linked}
            stored[str(repo.path)] += [mark for mark in homeless if mark.born_ns in births]
    return {repo.path: RepoMarks(repo, stored[str(repo.path)]) for repo in repos}


def _selected(session: Session, repos: list[Repo], marks: dict[Path, RepoMarks], request: Request) -> Subjects:
    named = [resolve_target(text, repos) for text in request.targets] if repos or not session.errors else []
    trims = request.ground is Ground.TRIMMED
    if trims:
        _refuse_names_of_repos(request.targets, named)
    if request.ground and (trims or request.ground.by_hand):
        _check_kinds(named, request.ground)
        _warn_of_parked_worktrees(session, named)
    wanted = {(str(target.repo.path), target.name) for target in named} if named else request.among
    candidates: list[Candidate] = []
    folders: list[Folder] = []
    for repo in repos:
        with_branches = request.ground not in _ONLY_FOR_WORKTREES and (repo.settings.prune_branches or bool(named))
        listed = list_candidates(repo, session.config.missing_grace, with_branches)
        candidates += (replace(it, ground=request.ground, named=bool(named), trimmed_by_hand=trims) for it in listed)
        if not request.ground:
            folders += _folders_of(session, repo, marks[repo.path])
    if wanted is not None:
        candidates = [it for it in candidates if (str(it.repo.path), it.target) in wanted]
        folders = [it for it in folders if (str(it.repo.path), it.target) in wanted]
    if request.ground and (busy := {it.name for it in named} - {it.target for it in candidates}):
        session.errors += [f"{name} is in use by a paused rebase or bisect." for name in sorted(busy)]
    return Subjects(candidates, folders)


def _warn_of_parked_worktrees(session: Session, targets: Sequence[Target]) -> None:
    for target in targets:
        if target.kind != "branch":
            continue
        for entry in parked_on(session.trash.entries(target.repo.git_dir, []), target.name):
            session.warnings.append(
                f"{entry.target} stays parked. `cleanupd trash purge {entry.action}` deletes it for good."
            )


def _refuse_names_of_repos(texts: Sequence[str], targets: Sequence[Target]) -> None:
    """Codex names its worktrees after their repo, and a trim of the wrong one cannot be undone."""
    for text, target in zip(texts, targets, strict=False):
        if text.rstrip("/") == target.repo.path.name and target.name not in spellings(text):
            raise UsageError(f"{text} is also the name of its repo. If you mean {target.name}, give that path.")


def _check_kinds(targets: list[Target], ground: Ground) -> None:
    for target in targets:
        if target.kind == "lineage":
            raise UsageError(f"{target.name} is a lineage folder. Name a worktree.")
        if target.kind == "branch" and (verb := _ONLY_FOR_WORKTREES.get(ground)):
            raise UsageError(f"the branch {target.name} has no worktree to {verb}. `cleanupd discard` takes a branch.")


def _folders_of(session: Session, repo: Repo, marks: RepoMarks) -> Iterator[Folder]:
    if repo.primary is None:
        return
    if repo.lineage_home is None:
        session.warnings.append(
            f"the lineage of {repo.path} is left alone: `active` and `done` must be two directories inside a known "
            "checkout. Check `lineage.dir`, and any symlink on the way."
        )
    try:
        yield from (name_folder(repo, repo.primary, path, marks) for path in active_folders(repo))
    except Exception as error:
        session.errors.append(f"cannot read the lineage of {repo.path}: {describe(error)}")


def _handed_over(session: Session, repos: list[Repo], marks: dict[Path, RepoMarks], handover: Handover) -> Subjects:
    subjects = Subjects([], [])
    for repo in repos:
        for candidate in list_candidates(repo, session.config.missing_grace, with_branches=False):
            if handover.pull and candidate.target == str(handover.worktree):
                subjects.candidates.append(replace(candidate, grace=0))
        for checkout in repo.checkouts:
            path = checkout.path / repo.settings.lineage.stage("active") / handover.folder_name
            if checkout.path != handover.checkout or not is_real_directory(path):
                continue
            if repo.lineage_home is None:
                session.errors.append(f"{path} is left in place: there is no primary checkout to archive it in.")
                continue
            finished = Proof(True, Reason.FINISHED, "its pipeline has finished", at=session.now())
            folder = name_folder(repo, checkout, path, marks[repo.path])
            target = handover.coverage_target
            subjects.folders.append(
                replace(folder, grace=0, finished=finished, handed_over=True, coverage_target=target)
            )
    return subjects

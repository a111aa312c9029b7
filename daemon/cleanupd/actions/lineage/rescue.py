"""Copies the lineage out of a worktree that is being removed. The copies outlive an undo."""

import os
from pathlib import Path

from msgspec import structs

from cleanupd.actions.lineage.copies import copy_whole, find_twin, free_name
from cleanupd.actions.lineage.summaries import has_summary, summary_to_write
from cleanupd.git.ignores import add_rules
from cleanupd.git.layout import checkout_around
from cleanupd.git.objects import touched_since
from cleanupd.git.run import Git
from cleanupd.model.entry import OwedSummary, WorktreeEntry
from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.report import Ground, Reason
from cleanupd.observe.archive_branch import names_spoken_for
from cleanupd.observe.ignored import screen, withheld_from_summary
from cleanupd.paths import real_path
from cleanupd.system import durable
from cleanupd.system.disk import is_real_directory, parents_of


def rescue_lineage(git: Git, entry: WorktreeEntry, candidate: Candidate) -> WorktreeEntry:
    home = candidate.repo.lineage_home
    primary = candidate.repo.primary
    contents = candidate.inspected.contents
    if not (home and primary and contents) or entry.was_missing:
        return entry
    if not (folders := list(dict.fromkeys((*contents.lineage, *_unmerged_lineage(git, entry, candidate))))):
        return entry
    if candidate.requested.ground is Ground.MERGED and candidate.proof:
        why = Proof(True, Reason.RESCUED, f"rescued from its worktree: {candidate.proof.detail}", at=candidate.proof.at)
    else:
        why = Proof(True, Reason.RESCUED, f"rescued from its worktree, which was {entry.reason}", at=entry.time)
    checkout = checkout_around(home, within=primary)
    names = []
    owed = dict[Path, OwedSummary]()
    taken = names_spoken_for(git, candidate.repo, {entry.tip, *candidate.repo.remote_trunks.values()})
    for folder in folders:
        source = entry.tree / folder
        prefix = f"{folder}/"
        ignored = [path.removeprefix(prefix) for path in contents.ignored_lineage if path.startswith(prefix)]
        if twin := find_twin(home, source):
            destination = twin
            durable.flush_tree(twin)
            # One without a summary may be the copy of an attempt that was cut off.
            if not has_summary(twin) and twin not in owed:
                owed[twin] = summary_to_write(twin, twin, why, withheld=withheld_from_summary(git, twin, ignored))
        else:
            destination = free_name(home, source.name, taken)
            screening = screen(git, checkout, {source: destination}, {source: ignored})[source]
            add_rules(checkout.git_dir, screening.rules)
            copy_whole(entry, source, destination)
            owed[destination] = summary_to_write(destination, destination, why, withheld=screening.withheld)
        names.append(destination.name)
    detail = f"{entry.detail}, lineage saved as {', '.join(dict.fromkeys(names))}"
    return structs.replace(entry, detail=detail, owed_summaries=tuple(owed.values()))


def _unmerged_lineage(git: Git, entry: WorktreeEntry, candidate: Candidate) -> list[str]:
    """The folders that only its own commits have as they are."""
    stages = candidate.repo.settings.lineage.stages
    trunks = [tip for _, tip in candidate.repo.all_trunks]
    if not (candidate.requested.ground and candidate.requested.ground.takes_unfinished_work):
        return []
    paths = touched_since(git.at(entry.git_dir), entry.tip, trunks, stages)
    folders = sorted(folder for folder in parents_of(paths) if os.path.dirname(folder) in stages)
    return [
        folder
        for folder in folders
        if real_path(entry.tree / folder) == f"{real_path(entry.tree)}/{folder}"
        and is_real_directory(entry.tree / folder)
    ]

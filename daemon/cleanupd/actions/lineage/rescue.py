"""Copies the lineage out of a worktree that is being removed. The copies outlive an undo."""

from msgspec import structs

from cleanupd.actions.lineage.copies import copy_whole, find_twin, free_name
from cleanupd.actions.lineage.summaries import has_summary, summary_to_write
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.facts import Candidate, Proof
from cleanupd.system import durable


def rescue_lineage(entry: WorktreeEntry, candidate: Candidate) -> WorktreeEntry:
    home = candidate.repo.lineage_home
    if not (home and candidate.contents and candidate.contents.lineage and candidate.proof):
        return entry
    why = Proof(True, "rescued", f"rescued from its worktree: {candidate.proof.detail}", at=candidate.proof.at)
    names, owed = [], {}
    for source in (entry.tree / folder for folder in candidate.contents.lineage):
        twin = find_twin(home, source)
        destination = twin or free_name(home, source.name)
        if twin is None:
            copy_whole(entry, source, destination)
        else:
            durable.flush_tree(twin)
        # A twin without a summary may be the copy of an attempt that was cut off.
        if twin is None or not has_summary(twin):
            owed[destination] = summary_to_write(destination, destination, why)
        names.append(destination.name)
    detail = f"{entry.detail}, lineage saved as {', '.join(dict.fromkeys(names))}"
    return structs.replace(entry, detail=detail, owed_summaries=tuple(owed.values()))

"""Copies the lineage out of a worktree that is being removed. The copies outlive an undo."""

from cleanupd.actions.lineage.copies import copy_whole, find_twin, free_name
from cleanupd.actions.lineage.summaries import has_summary, owe_summary
from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.manifest import Entry


def rescue_lineage(entry: Entry, candidate: Candidate) -> None:
    home, manifest = candidate.repo.lineage_home, entry.manifest
    if not (home and candidate.contents and candidate.contents.lineage and candidate.proof):
        return
    why = Proof(True, "rescued", f"rescued from its worktree: {candidate.proof.detail}", at=candidate.proof.at)
    names = []
    for source in (entry.tree / folder for folder in candidate.contents.lineage):
        twin = find_twin(home, source)
        destination = twin or free_name(home, source.name)
        if twin is None:
            copy_whole(entry, source, destination)
        # A twin without a summary may be the copy of an attempt that was cut off.
        if twin is None or not has_summary(twin):
            owe_summary(manifest, destination, destination, why)
        names.append(destination.name)
    manifest.detail += f", lineage saved as {', '.join(dict.fromkeys(names))}"

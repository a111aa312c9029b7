"""What is wrong with a trash entry, if anything, and the remedy."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from cleanupd.errors import StepError, describe
from cleanupd.git.objects import has_history, read_parents
from cleanupd.git.run import Git
from cleanupd.ledger.database import Ledger
from cleanupd.ledger.journal import unfinished_intents
from cleanupd.ledger.state import load_memos
from cleanupd.model.entry import ArchiveEntry, BaseEntry, DirectoryEntry, Entry, Removal, TrimEntry, WorktreeEntry
from cleanupd.system.disk import is_real_directory, refuse_mounts
from cleanupd.system.parallel import map_parallel
from cleanupd.trash import directories
from cleanupd.trash.compacted import read_deleted
from cleanupd.trash.moved_caches import moved_aside
from cleanupd.trash.store import MANIFEST


def trouble_key(entry: BaseEntry) -> str:
    """Of the memo that has why the last attempt on it failed."""
    return f"stuck {entry.path}"


def describe_trouble(entry: Entry, cause: str | None) -> str:
    about = f"action {entry.action} on {entry.target}"
    if isinstance(entry, DirectoryEntry) and entry.state in ("acting", "restoring"):
        place = entry.destination if isinstance(entry, ArchiveEntry) and entry.method == "rename" else entry.tree
        if os.path.lexists(place) and os.path.lexists(entry.home):
            cause = f"its path is taken; move that away to get it back from {place}"
    if cause is None:
        return f"{about} is half done: the next sweep settles it."
    purge = shlex.join(["cleanupd", "trash", "purge", str(entry.action), "--repo", entry.repo])
    remedy = "" if entry.state == "purging" else f" To give it up for good: `{purge}`."
    return f"{about} is {'stuck' if entry.state == 'done' else 'half done'}: {cause.rstrip('.')}.{remedy}"


@dataclass(frozen=True, slots=True)
class Troubles:
    half_done: list[str]
    stuck: list[str]  # what no sweep will mend unaided


def find_troubles(ledger: Ledger, entries: Sequence[Entry], git: Git | None = None) -> Troubles:
    """With `git`, each finished entry is examined too."""
    memos = load_memos(ledger)
    unfinished = {intent.entry.path: intent.entry for intent in unfinished_intents(ledger)}
    unfinished |= {e.path: e for e in entries if e.state != "done" or e.path in unfinished}
    troubles = Troubles([], [])
    for entry in unfinished.values():
        cause = memos.get(trouble_key(entry), str)
        if cause is None or entry.state != "done":
            troubles.half_done.append(describe_trouble(entry, cause))
        if cause:
            troubles.stuck.append(describe_trouble(entry, cause))

    def fault(entry: Entry) -> str | None:
        try:
            if git:
                check_is_sound(git, entry)
        except Exception as error:
            return describe(error)
        if isinstance(entry, DirectoryEntry) and entry.owed_summaries:
            return memos.get(trouble_key(entry), str)
        return None

    finished = [entry for entry in entries if entry.path not in unfinished]
    faults = map_parallel(fault, finished) if git else map(fault, finished)
    for entry, cause in zip(finished, faults, strict=True):
        if cause:
            troubles.stuck.append(describe_trouble(entry, cause))
    return troubles


def check_is_sound(git: Git, entry: Entry) -> None:
    """Raises if a part of a finished entry has gone, or is no longer safe."""
    if isinstance(entry, DirectoryEntry) and entry.holds_files:
        directories.check_is_ours(entry)
        if not is_real_directory(entry.tree):
            raise StepError(directories.describe_loss(entry))
    check_can_be_deleted(entry)
    if isinstance(entry, WorktreeEntry):
        read_deleted(entry)
    if isinstance(entry, Removal) and not _pins_its_tip(git, entry):
        check_history(git, entry)
        raise StepError(
            f"{entry.pin} was deleted or rewritten, so git may drop its commits. `cleanupd undo` still works."
        )


def check_can_be_deleted(entry: Entry) -> None:
    if isinstance(entry, DirectoryEntry) and entry.aside and os.path.lexists(entry.tree):
        if os.path.islink(entry.fallback_trash) or not os.path.isfile(entry.fallback_trash / MANIFEST):
            raise StepError(
                f"{entry.fallback_trash} is not as cleanupd made it, so it is left alone. Delete it yourself."
            )
        refuse_mounts(entry.fallback_trash)
    if isinstance(entry, TrimEntry):
        for place in moved_aside(entry):
            refuse_mounts(place)
    refuse_mounts(entry.path)


def check_history(git: Git, entry: Removal) -> None:
    if has_history(git, entry.git_dir, [entry.tip], entry.objects):
        return
    message = f"git no longer has commit {entry.tip[:8]} whole; was the history rewritten?"
    pinned = read_parents(git, entry.git_dir, [entry.pin])
    if pinned and entry.tip not in pinned and not entry.pinned_instead:
        message += f" Its rewritten form is {entry.pin}."
    if isinstance(entry, WorktreeEntry) and entry.holds_files:
        message += f" {'What git did not track is' if entry.compacted else 'Its files are'} in {entry.tree}."
    raise StepError(message)


def _pins_its_tip(git: Git, entry: Removal) -> bool:
    """Rewriting a repo's history moves our pins too."""
    pinned = read_parents(git, entry.git_dir, [entry.pin])
    return (entry.pinned_instead or entry.tip) in pinned or (
        entry.keep_commit and any(entry.tip in parents for parents in pinned.values())
    )

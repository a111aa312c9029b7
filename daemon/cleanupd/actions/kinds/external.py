"""Deletes external output. It is checked again here, and then takes the steps of a trim, as does its recovery."""

from collections.abc import Sequence

from msgspec import structs

from cleanupd.actions.jobs import draft_fields, run_in_batches
from cleanupd.actions.kinds.trim import move_and_delete
from cleanupd.model.entry import ExternalEntry
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.observe.external import scan_for_users
from cleanupd.observe.gone import FormerWorktrees
from cleanupd.policy.trims import OutputTrim, decide_output
from cleanupd.session import Session, lock_repo
from cleanupd.system.disk import is_real_directory

_BATCH_SIZE = 8  # a signal waits for the whole batch


def delete_outputs(session: Session, sweep: int | None, planned: Sequence[OutputTrim]) -> list[Item]:
    """Deletes the output that is to go, holding each repo's lock in turn, and returns what became of each."""
    items: list[Item] = []
    for repo in {it.subject.repo.path: it.subject.repo for it in planned if it.subject.repo}.values():
        with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
            its_own = [trim for trim in planned if trim.item.repo == str(repo.path)]
            items += run_in_batches(session, sweep, repo, its_own, _delete_batch, _BATCH_SIZE)
    return items


def _delete_batch(session: Session, sweep: int | None, repo: Repo, planned: Sequence[OutputTrim]) -> list[Item]:
    outputs = [trim.subject for trim in planned if is_real_directory(trim.subject.path)]
    former = FormerWorktrees(session, repo)
    scans = scan_for_users(outputs)
    drafts, kept = [], []
    for output in outputs:
        assert output.contents
        contents = structs.replace(output.contents, processes=scans[output.path])
        doubt = None if output.is_live else former.why_not_gone(output.owner)
        fresh = decide_output(structs.replace(output, contents=contents, doubt=doubt))
        if fresh.goes:
            drafts.append(
                ExternalEntry(
                    **draft_fields(session, sweep, repo, fresh.item),
                    owner=str(output.owner),
                    caches=contents.parts,
                    clones=contents.tree_scan.clones,
                    in_parts=len(contents.parts) > 1,
                )
            )
        else:
            kept.append(fresh.item)
    return [*kept, *move_and_delete(session, repo, drafts)]

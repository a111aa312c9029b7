"""Asks the forges and git's history whether work is finished, unless a cheaper fact already keeps the item."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from msgspec import structs

from cleanupd.errors import ErrorBoundary
from cleanupd.model.facts import Candidate, Fact, Folder, Proof
from cleanupd.model.history_questions import HistoryQuestion
from cleanupd.model.questions import ForgeQuestion, NoSuchRepo, Question
from cleanupd.model.report import Reason
from cleanupd.model.state import Memos, merged_key
from cleanupd.policy import lineage_rules
from cleanupd.policy.answers import Answers, NotAsked, not_found
from cleanupd.policy.issue_proof import prove_complete
from cleanupd.policy.merge_proof import prove_merged
from cleanupd.policy.rules import apply_rules
from cleanupd.policy.worktree_rules import needed_facts
from cleanupd.session import Session
from cleanupd.text import count

_QUESTIONS_IN_ONE_REQUEST = 100  # on GitHub


def add_proofs(
    session: Session,
    candidates: Sequence[Candidate],
    folders: Sequence[Folder] = (),
    also_ask: Iterable[Question[Any]] = (),
    thorough: bool = False,
) -> tuple[list[Candidate], list[Folder]]:
    """Adds a proof to each candidate and folder that needs one. It asks in rounds, so that all repos share requests."""
    now = session.now()
    answers = Answers(session.forges.answers)
    pending: dict[int, Callable[[], Proof]] = {}
    for candidate in candidates:
        if thorough or Fact.PROOF in needed_facts(candidate, now):
            pending[id(candidate)] = partial(prove_merged, candidate, answers)
    for folder in folders:
        if thorough or Fact.PROOF in apply_rules(lineage_rules.RULES, folder, now).needs:
            pending[id(folder)] = partial(prove_complete, folder, answers)

    proofs: dict[int, Proof] = {}
    answers.expect(list(also_ask))
    while pending or answers.expected.keys() - answers.known.keys():
        questions: list[Question[Any]] = []
        for key, prove in list(pending.items()):
            if proof := _try_proof(prove, questions):
                proofs[key] = proof
                del pending[key]
        session.setup.progress(f"Asking about {count(len(pending), 'item')}")
        # Ask git first: its answers may raise more questions, which can then share the request to the forge.
        local = [question for question in questions if isinstance(question, HistoryQuestion)]
        session.forges.ask(local or _with_foreseen([*questions, *answers.expected], answers))

    session.errors += [proof.detail for proof in proofs.values() if proof.reason == Reason.FORGE_UNKNOWN]
    _warn_of_missing_repos(session, {name for candidate in candidates for name in candidate.repo.forge_repos})
    proved = [candidate.with_inspected(proof=proofs.get(id(candidate))) for candidate in candidates]
    _remember_merged_tips(session.memos, proved)
    return (proved, [structs.replace(folder, proof=proofs.get(id(folder))) for folder in folders])


def _with_foreseen(needed: list[Question[Any]], answers: Answers) -> list[Question[Any]]:
    """Adds the foreseen questions if all then fit into one request, which may save a whole round."""
    both = [question for question in dict.fromkeys((*needed, *answers.foreseen)) if question not in answers.known]
    return both if len(both) <= _QUESTIONS_IN_ONE_REQUEST and not answers.known.keys() >= set(needed) else needed


def _remember_merged_tips(memos: Memos, candidates: Iterable[Candidate]) -> None:
    """Notes which tips are merged, for `du`. It asks no forge, and after a squash git shows them as unpushed."""
    for candidate in candidates:
        if candidate.worktree and (proof := candidate.proof):
            key = merged_key(candidate.worktree)
            if proof.finished or proof.work == "landed":
                memos.put(key, candidate.tip)
            elif memos.get(key, str) == candidate.tip and proof.reason in (Reason.NO_PR, Reason.UNMERGED_COMMITS):
                memos.put(key, None)  # the merge was taken back


def _try_proof(prove: Callable[[], Proof], questions: list[Question[Any]]) -> Proof | None:
    """Runs a proof. If an answer is missing, appends the open questions to `questions` and returns None."""
    with ErrorBoundary() as boundary:
        try:
            return prove()
        except NotAsked as missing:
            questions += missing.questions
            return None
    return Proof(False, Reason.FORGE_UNKNOWN, f"its proof failed: {boundary.error}")


def _warn_of_missing_repos(session: Session, remotes: Collection[object]) -> None:
    missing = (q for q, answer in session.forges.answers.items() if isinstance(answer, NoSuchRepo))
    for name in dict.fromkeys(question.repo for question in missing if isinstance(question, ForgeQuestion)):
        if name in remotes and not any(str(name) in error for error in session.errors):
            session.warnings.append(not_found(name))

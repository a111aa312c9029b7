"""Asks the forges and git's history whether work is finished, for whatever nothing cheaper keeps."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from cleanupd.errors import describe
from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.questions import ForgeQuestion, HistoryQuestion, NoSuchRepo, Question
from cleanupd.model.report import Reason
from cleanupd.observe.survey import Subjects
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.answers import Answers, NotAsked, not_found
from cleanupd.policy.grounds import may_go
from cleanupd.policy.issue_proof import prove_complete
from cleanupd.policy.merge_proof import prove_merged
from cleanupd.policy.rules import first_obstacle
from cleanupd.session import Session
from cleanupd.text import count


def add_proofs(session: Session, subjects: Subjects, also_ask: Iterable[Question[Any]], thorough: bool) -> Subjects:
    """In rounds: whatever any proof still needs is asked together, so that all repos share requests."""
    now = session.now()
    answers = Answers(session.forges.answers)
    pending: dict[int, Callable[[], Proof]] = {}
    for candidate in subjects.candidates:
        if _needs_proof(candidate) and (thorough or may_go(candidate, now, worktree_rules.CHEAP)):
            pending[id(candidate)] = partial(prove_merged, candidate, answers)
    for folder in subjects.folders:
        if thorough or not first_obstacle(lineage_rules.CHEAP, folder, now):
            pending[id(folder)] = partial(prove_complete, folder, answers)

    proofs: dict[int, Proof] = {}
    answers.expect(list(also_ask))
    while pending or answers.expected.keys() - answers.known.keys():
        questions: list[Question[Any]] = []
        for key, prove in list(pending.items()):
            try:
                proofs[key] = prove()
                del pending[key]
            except NotAsked as missing:
                questions += missing.questions
            except Exception as error:
                proofs[key] = Proof(False, Reason.FORGE_UNKNOWN, f"its proof failed: {describe(error)}")
                del pending[key]
        session.setup.progress(f"Asking about {count(len(pending), 'item')}")
        # What git can answer comes first, as that may raise more questions for the same request.
        local = [question for question in questions if isinstance(question, HistoryQuestion)]
        session.forges.ask(local or [*questions, *answers.expected])
    session.errors += [proof.detail for proof in proofs.values() if proof.reason == Reason.FORGE_UNKNOWN]
    _warn_of_lost_remotes(session, {name for candidate in subjects.candidates for name in candidate.repo.forge_repos})
    return Subjects(
        [replace(candidate, proof=proofs.get(id(candidate))) for candidate in subjects.candidates],
        [replace(folder, proof=proofs.get(id(folder))) for folder in subjects.folders],
    )


def _needs_proof(candidate: Candidate) -> bool:
    named_by_hand = candidate.named and candidate.ground and candidate.ground.by_hand
    return not (named_by_hand or candidate.trimmed_by_hand)


def _warn_of_lost_remotes(session: Session, remotes: Collection[object]) -> None:
    lost = (q for q, answer in session.forges.answers.items() if isinstance(answer, NoSuchRepo))
    for name in dict.fromkeys(question.repo for question in lost if isinstance(question, ForgeQuestion)):
        if name in remotes and not any(str(name) in error for error in session.errors):
            session.warnings.append(not_found(name))

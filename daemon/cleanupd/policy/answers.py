"""Lets a proof ask the forge and git's history as if every answer were already known.

Reading an answer that is missing raises `NotAsked`. `observe/proofs.py` then asks the missing questions of all proofs
together, and runs each proof again from its start. So a proof does no I/O, and many proofs share one request.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cleanupd.model.questions import Answer, ForgeQuestion, Found, Question, RepoName, Unanswered

T = TypeVar("T")


class NotAsked(Exception):
    """Is raised to stop a proof until `questions` have been asked."""

    def __init__(self, questions: Sequence[Question[Any]]) -> None:
        self.questions = questions


class NoReliableAnswer(Exception):
    """Is raised when a proof needs an answer that the forge or git failed to give."""


@dataclass(frozen=True, slots=True)
class Answers:
    known: Mapping[Question[Any], Answer]
    expected: dict[Question[Any], None] = field(default_factory=dict)  # an ordered set, which `expect` adds to
    foreseen: dict[Question[Any], None] = field(default_factory=dict)  # likewise for `foresee`

    def expect(self, questions: Sequence[Question[Any]]) -> None:
        """Adds questions to the next request without stopping the proof, which will need them later."""
        self.expected.update(dict.fromkeys(questions))

    def foresee(self, questions: Sequence[Question[Any]]) -> None:
        """Offers questions that will probably come up. They are asked early only if a request has room for them."""
        self.foreseen.update(dict.fromkeys(questions))

    def require(self, questions: Sequence[Question[Any]]) -> None:
        """Raises `NotAsked` for all unasked questions at once, so that they share a request."""
        if missing := [question for question in questions if question not in self.known]:
            raise NotAsked(missing)

    def find(self, question: Question[T]) -> Found[T] | None:
        """Returns the answer, or None if the forge knows no such repo."""
        self.require([question])
        answer = self.known[question]
        if isinstance(answer, Unanswered):
            raise NoReliableAnswer(answer.why)
        return answer if isinstance(answer, Found) else None

    def value(self, question: Question[T]) -> T:
        """Returns the answer's value. Unlike `find`, it raises `NoReliableAnswer` for an unknown repo."""
        if found := self.find(question):
            return found.value
        assert isinstance(question, ForgeQuestion)  # only a forge can lack a repo
        raise NoReliableAnswer(not_found(question.repo))


def not_found(*repos: RepoName) -> str:
    return f"{', '.join(map(str, repos))} was not found. Check the remote, and that the token may read it."

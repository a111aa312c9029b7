"""Lets a proof be written as if every answer were at hand. Observing asks what is missing and runs it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cleanupd.model.questions import Answer, Found, Question, RepoName, Unanswered

T = TypeVar("T")


class NotAsked(Exception):
    def __init__(self, questions: Sequence[Question[Any]]) -> None:
        self.questions = questions


class Untrustworthy(Exception):
    """An answer that the proof needs did not come."""


@dataclass(frozen=True, slots=True)
class Answers:
    known: Mapping[Question[Any], Answer]
    expected: dict[Question[Any], None] = field(default_factory=dict)

    def expect(self, questions: Sequence[Question[Any]]) -> None:
        """Name those that will be needed later, so that they share the next request."""
        self.expected.update(dict.fromkeys(questions))

    def require(self, questions: Sequence[Question[Any]]) -> None:
        """Name together the questions that should share a request."""
        if missing := [question for question in questions if question not in self.known]:
            raise NotAsked(missing)

    def find(self, question: Question[T]) -> Found[T] | None:
        """None if the forge knows no such repo."""
        self.require([question])
        answer = self.known[question]
        if isinstance(answer, Unanswered):
            raise Untrustworthy(answer.why)
        return answer if isinstance(answer, Found) else None

    def value(self, question: Question[T]) -> T:
        if found := self.find(question):
            return found.value
        raise Untrustworthy(not_found(getattr(question, "repo")))  # noqa: B009


def not_found(*repos: RepoName) -> str:
    return f"{', '.join(map(str, repos))} was not found. Check the remote, and that the token may read it."

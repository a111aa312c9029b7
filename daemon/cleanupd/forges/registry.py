"""Routes each question to its forge or to git's history, and keeps the answer so that nothing is asked twice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cleanupd.config.settings import Config, ForgeName
from cleanupd.errors import ErrorBoundary
from cleanupd.forges import Forge
from cleanupd.forges.history import ask_history
from cleanupd.forges.hosts import Hosts
from cleanupd.forges.kinds import FORGE_KINDS
from cleanupd.git.run import Git
from cleanupd.model.history_questions import HistoryQuestion
from cleanupd.model.questions import (
    Answer,
    CommitsOfPull,
    ForgeQuestion,
    Found,
    MergeCommitOf,
    NoSuchRepo,
    OpenPullInto,
    Pull,
    PullsAtCommit,
    PullsWithCommit,
    Question,
    Unanswered,
)
from cleanupd.model.state import Memos
from cleanupd.system.concurrency import Deadline

if TYPE_CHECKING:
    from cleanupd.forges.api import Api


@dataclass
class Forges:
    """Holds the forge clients of one sweep, and in `answers` all that they and git's history have said."""

    config: Config
    git: Git
    memos: Memos
    clock: Callable[[], float]
    deadline: Deadline
    retries: bool
    given: Forge | None  # the caller's own forge, which is asked in place of every host
    answers: dict[Question[Any], Answer] = field(default_factory=dict)
    _clients: dict[str, Forge] = field(default_factory=dict)
    _apis: list["Api"] = field(default_factory=list)

    @property
    def requests(self) -> int:
        return sum(api.requests for api in self._apis)

    @property
    def kinds_asked(self) -> set[ForgeName]:
        return {api.forge.kind for api in self._apis}

    @property
    def hosts(self) -> Hosts:
        return Hosts(self.config, knows_all=self.given is not None)

    def ask(self, questions: Iterable[Question[Any]]) -> None:
        """Adds an answer to `answers` for each question. A forge or git that fails gives an `Unanswered`."""
        by_host: dict[str, list[ForgeQuestion[Any]]] = {}
        for_history: list[HistoryQuestion[Any]] = []
        for question in dict.fromkeys(questions):
            if known := self.answers.get(question) or self._recall(question):
                self.answers[question] = known
            elif isinstance(question, ForgeQuestion):
                by_host.setdefault(question.repo.host, []).append(question)
            elif isinstance(question, HistoryQuestion):
                for_history.append(question)
        self.answers.update(ask_history(self.git, self.memos, for_history).items())
        for host, asked in by_host.items():
            replies = self._ask_host(host, list(dict.fromkeys(map(self._question_to_send, asked))))
            for question in asked:
                answer = replies.get(self._question_to_send(question)) or Unanswered(f"{host} gave no answer.")
                self.answers[question] = answer
                if isinstance(question, CommitsOfPull | MergeCommitOf) and isinstance(answer, Found):
                    self.memos.put(_memo_key(question), answer.value)
                elif isinstance(question, PullsWithCommit) and isinstance(answer, Found) and _is_final(answer):
                    self.memos.put(_memo_key(question), answer)

    def close(self) -> None:
        for api in self._apis:
            api.close()

    def _recall(self, question: Question[Any]) -> Answer | None:
        """Returns the answer if it needs no request. What a PR merged never changes, so such answers are memos."""
        if isinstance(question, PullsWithCommit):
            return self.memos.get(_memo_key(question), Found[tuple[Pull, ...]])
        if isinstance(question, CommitsOfPull) and (commits := self.memos.get(_memo_key(question), tuple[str, ...])):
            return Found(commits)
        if isinstance(question, MergeCommitOf) and (merge := self.memos.get(_memo_key(question), str)):
            return Found(merge)
        if isinstance(question, MergeCommitOf | OpenPullInto) and self.given:
            return Found(None)  # a caller's forge knows only the public questions
        return None

    def _question_to_send(self, question: ForgeQuestion[Any]) -> ForgeQuestion[Any]:
        """Returns the question to send. A caller's forge gets the public `PullsAtCommit` for `PullsWithCommit`."""
        if self.given and isinstance(question, PullsWithCommit):
            return PullsAtCommit(question.repo, question.commit)
        return question

    def _ask_host(self, host: str, questions: Sequence[ForgeQuestion[Any]]) -> Mapping[ForgeQuestion[Any], Answer]:
        if not self.hosts.knows(host):
            return dict.fromkeys(questions, NoSuchRepo())
        with _RedactingBoundary() as boundary:
            if host not in self._clients:
                self._clients[host] = self.given or self._connect(host)
            return self._clients[host].ask(questions)
        return dict.fromkeys(questions, Unanswered(f"{host}: asking it raised {boundary.error}."))

    def _connect(self, host: str) -> Forge:
        from cleanupd.forges.api import Api
        from cleanupd.forges.rate_limit import RateLimit

        settings = self.hosts.forge(host)
        assert settings
        limit = RateLimit(host, self.memos, self.clock, FORGE_KINDS[settings.kind].reset_header)
        api = Api(settings, self.config.forge, limit, self.deadline, self.retries)
        self._apis.append(api)
        return _client_for(api)


class _RedactingBoundary(ErrorBoundary):
    """Keeps only the name of an error's type, since the message of a forge's error may contain a token."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if caught := super().__exit__(kind, error, traceback):
            self.error = type(error).__name__
        return caught


def _client_for(api: "Api") -> Forge:
    """Imports and creates the client for one kind of forge. The other clients stay unloaded."""
    match api.forge.kind:
        case "github":
            from cleanupd.forges.github import GitHub

            return GitHub(api)
        case "gitea":
            from cleanupd.forges.gitea import Gitea

            return Gitea(api)
        case "gitlab":
            from cleanupd.forges.gitlab import GitLab

            return GitLab(api)


def _is_final(found: Found[tuple[Pull, ...]]) -> bool:
    """Tells whether an answer can no longer change, since all its PRs have merged into the default branch."""
    return bool(found.value) and all(it.state == "merged" and it.base == found.default_branch for it in found.value)


def _memo_key(question: CommitsOfPull | MergeCommitOf | PullsWithCommit) -> str:
    if isinstance(question, PullsWithCommit):
        return f"pulls {question.repo} {question.commit}"
    what = "commits" if isinstance(question, CommitsOfPull) else "merge"
    return f"{what} {question.repo} {question.number} {question.head}"

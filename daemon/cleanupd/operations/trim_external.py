"""Chooses the external output for `trim --external`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cleanupd.model.external import ExternalOutput
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo
from cleanupd.observe.external import find_external_output, inspect_outputs
from cleanupd.observe.targets import best_matches
from cleanupd.policy.trims import OutputTrim, decide_output, trim_obstacle
from cleanupd.session import Session


class OutputChooser:
    """Knows the repos' external output, and which of the targets name worktrees that are no longer there."""

    def __init__(self, session: Session, repos: Sequence[Repo], targets: Sequence[str]) -> None:
        self._session = session
        self._outputs = [output for output in find_external_output(session, repos) if output.repo]
        entries = (it for repo in repos for it in session.trash.entries(repo.git_dir, []) if it.kind == "worktree")
        past = {it.owner: None for it in self._outputs} | {Path(it.target): it.on_branch for it in entries}
        present = {tree.path: tree.branch for repo in repos for tree in repo.checkouts}
        branches = past | present
        matches = {text: best_matches(text, branches, lambda path: ([str(path)], branches[path])) for text in targets}
        self.past_targets = {text: it[0] for text, it in matches.items() if len(it) == 1 and it[0] not in present}

    def choose(
        self, candidates: Sequence[Candidate], all_abandoned: bool, is_allowed: Callable[[ExternalOutput], bool]
    ) -> tuple[OutputTrim, ...]:
        """Decides on the output of the candidates that may be trimmed, and of the past targets."""
        now = self._session.now()
        trimmable = (Path(it.target) for it in candidates if not trim_obstacle(it, now, by_hand=True))
        owners = {*trimmable, *self.past_targets.values()}
        chosen = (it for it in self._outputs if it.owner in owners or (all_abandoned and it.is_abandoned))
        return tuple(map(decide_output, inspect_outputs(self._session, list(filter(is_allowed, chosen)))))

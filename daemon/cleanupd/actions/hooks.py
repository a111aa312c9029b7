"""Runs the user's hooks, without a shell or forge tokens, and with a time limit."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cleanupd.config.settings import HookSettings
from cleanupd.errors import ErrorBoundary, LedgerError, describe
from cleanupd.forges.tokens import without_tokens
from cleanupd.git.run import REPO_VARIABLES
from cleanupd.ledger import journal
from cleanupd.ledger.database import Ledger
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo, RepoLocation
from cleanupd.model.report import Report
from cleanupd.paths import LEDGER
from cleanupd.session import Session, Setup, lock_repo
from cleanupd.system.concurrency import terminate_process_group

if TYPE_CHECKING:
    from cleanupd.actions.teardown import Owed


def before_remove(session: Session, candidate: Candidate) -> str | None:
    """Runs the `before_remove` hook, if there is one. Returns why it refused the removal, or None."""
    hooks = candidate.repo.settings.hooks
    if not (hooks.before_remove and candidate.worktree and not candidate.is_missing):
        return None
    reason = candidate.requested.ground and candidate.requested.ground.reason
    pr = candidate.proof and candidate.proof.pr
    details = _about_worktree(candidate.repo, candidate.target, candidate.branch, reason, candidate.tip, pr)
    env = _environment(session, "before_remove", details)
    return _run(session.setup, hooks.before_remove, hooks.timeout, candidate.worktree.path, env, b"")


@contextmanager
def tearing_down(session: Session, repos: Sequence[Repo], candidates: Iterable[Candidate]) -> Iterator[None]:
    """Notes the repos' worktrees before the block, and runs `teardown` for those that are gone after it."""
    repos = [repo for repo in repos if repo.settings.hooks.teardown]
    if repos:
        from cleanupd.actions.teardown import note_worktrees, tear_down
    pull_numbers = {it.target: it.proof.pr for it in candidates if it.proof and it.proof.pr}
    for repo in repos:
        with _warning_of_errors(session, repo), lock_repo(session, repo.git_dir):
            note_worktrees(repo, pull_numbers)
    yield
    for repo in repos:
        with _warning_of_errors(session, repo), lock_repo(session, repo.git_dir):
            tear_down(session, repo, partial(_run_teardown, session, repo))


def _warning_of_errors(session: Session, repo: Repo) -> ErrorBoundary:
    return ErrorBoundary(lambda error: session.warnings.append(f"teardowns in {repo.path} have to wait: {error}"))


def _run_teardown(session: Session, repo: Repo, gone: "Owed") -> str | None:
    hooks = repo.settings.hooks
    env = _environment(
        session, "teardown", _about_worktree(repo, gone.path, gone.branch, gone.reason, gone.tip, gone.pr)
    )
    return _run(
        session.setup, hooks.teardown, hooks.timeout, repo.primary.path if repo.primary else repo.path, env, b""
    )


def _about_worktree(repo: Repo, path: str, branch: object, reason: object, tip: object, pr: object) -> dict[str, str]:
    values = {"REPO": repo.path, "WORKTREE": path, "BRANCH": branch, "REASON": reason, "COMMIT": tip, "PR": pr}
    return {name: str(value or "") for name, value in values.items()}


def run_after_sweep(session: Session, locations: Iterable[RepoLocation], report: Report) -> Report:
    """Runs the `after_sweep` hooks, and adds their failures to the report and the ledger.

    Call it once the session has ended, so that a hook may run cleanupd itself.
    """
    setup = session.setup
    if report.dry_run or setup.interrupts.received:
        return report
    failures = _run_sweep_hooks(session, [it.settings.hooks for it in locations] or [setup.config.hooks], report)
    report = replace(report, errors=(*report.errors, *failures))
    if failures and report.sweep:
        with suppress(LedgerError), closing(Ledger(setup.state / LEDGER)) as ledger:  # the report has the errors
            journal.set_errors(ledger, report.sweep, report.errors)
    return report


def _run_sweep_hooks(session: Session, settings: Sequence[HookSettings], report: Report) -> list[str]:
    """Runs each distinct `after_sweep` command once, and returns the error messages."""
    commands = {hooks.after_sweep: hooks.timeout for hooks in settings if hooks.after_sweep}
    if not commands:
        return []
    details = {"SWEEP": str(report.sweep), "SUCCESS": str(report.success).lower()}
    report_json = json.dumps(report.as_dict()).encode()
    env = _environment(session, "after_sweep", details)
    home = Path(os.path.expanduser("~"))
    failures = (_run(session.setup, argv, timeout, home, env, report_json) for argv, timeout in commands.items())
    return list(filter(None, failures))


def _environment(session: Session, name: str, details: Mapping[str, str]) -> dict[str, str]:
    inherited = without_tokens(session.config, dict(os.environ), session.forges.kinds_asked)
    env = {key: value for key, value in inherited.items() if key not in (*REPO_VARIABLES, "NOTIFY_SOCKET")}
    return env | {f"CLEANUPD_{key}": value for key, value in {**details, "HOOK": name}.items()}


def _run(setup: Setup, argv: Sequence[str], timeout: float, cwd: Path, env: dict[str, str], stdin: bytes) -> str | None:
    """Runs one hook. Returns an error message, or None if it succeeded."""
    name = env["CLEANUPD_HOOK"]
    timeout = setup.deadline.limit(timeout)
    try:
        # Files, not pipes: a hook may leave a child behind that keeps them open.
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
            source.write(stdin)
            source.seek(0)
            command = [os.path.expanduser(argv[0]), *argv[1:]]
            hook = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=source, stdout=output, stderr=output, start_new_session=True
            )
            try:
                hook.wait(timeout)
            except subprocess.TimeoutExpired:
                return f"the {name} hook did not finish within {round(timeout, 1):g} s"
            finally:
                if hook.returncode is None:
                    terminate_process_group(hook)
            output.seek(max(0, output.seek(0, os.SEEK_END) - 200))
            last_line = output.read(200).decode(errors="replace").strip().rpartition("\n")[2]
    except OSError as error:
        return f"the {name} hook could not be run: {describe(error)}"
    if hook.returncode == 0:
        return None
    failure = f"the {name} hook exited {hook.returncode}"
    return f"{failure}: {last_line}" if last_line else failure

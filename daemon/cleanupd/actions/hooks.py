"""Runs the user's hooks: no shell, no token, and a time limit."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cleanupd.config.schema import HookSettings
from cleanupd.errors import describe
from cleanupd.forges.tokens import without_tokens
from cleanupd.git.run import REPO_VARIABLES
from cleanupd.model.facts import Candidate
from cleanupd.model.report import Report
from cleanupd.session import Setup
from cleanupd.system.children import end_group


def before_remove(setup: Setup, candidate: Candidate) -> str | None:
    """Why the hook said no, if it did."""
    hooks = candidate.repo.settings.hooks
    if not (hooks.before_remove and candidate.worktree and candidate.missing_since is None):
        return None
    details = {
        "REPO": str(candidate.repo.path),
        "WORKTREE": candidate.target,
        "BRANCH": candidate.branch or "",
        "REASON": str(candidate.ground.reason) if candidate.ground else "",
        "COMMIT": candidate.tip or "",
        "PR": str(candidate.proof and candidate.proof.pr or ""),  # noqa: RUF021
    }
    return _run(setup, "before_remove", hooks.before_remove, hooks.timeout, candidate.worktree.path, details, b"")


def after_sweep(setup: Setup, settings: Sequence[HookSettings], report: Report) -> list[str]:
    """Each distinct command runs once. Returns what went wrong."""
    commands = {hooks.after_sweep: hooks.timeout for hooks in settings if hooks.after_sweep}
    details = {"SWEEP": str(report.sweep), "SUCCESS": str(report.success).lower()}
    text = json.dumps(report.as_dict()).encode() if commands else b""
    home = Path(os.path.expanduser("~"))
    failures = (_run(setup, "after_sweep", argv, timeout, home, details, text) for argv, timeout in commands.items())
    return list(filter(None, failures))


def _run(
    setup: Setup, name: str, argv: Sequence[str], timeout: float, cwd: Path, details: Mapping[str, str], stdin: bytes
) -> str | None:
    ours = {*REPO_VARIABLES, "NOTIFY_SOCKET"}
    env = {key: value for key, value in without_tokens(setup.config, dict(os.environ)).items() if key not in ours}
    env |= {f"CLEANUPD_{key}": value for key, value in {**details, "HOOK": name}.items()}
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
                    end_group(hook)
            output.seek(max(0, output.seek(0, os.SEEK_END) - 200))
            last_words = output.read(200).decode(errors="replace").strip().rpartition("\n")[2]
    except OSError as error:
        return f"the {name} hook could not be run: {describe(error)}"
    return f"the {name} hook exited {hook.returncode}{last_words and f': {last_words}'}" if hook.returncode else None

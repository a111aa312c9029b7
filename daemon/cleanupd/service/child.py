"""Runs one sweep as a child process of the daemon. It logs to stderr, and prints one line for systemd's status."""

import sys
from dataclasses import asdict

import structlog

from cleanupd.config.loading import load_config
from cleanupd.errors import CleanupdError
from cleanupd.logs import configure_logging
from cleanupd.model.report import Item, Reason, Report
from cleanupd.model.sweep import Request
from cleanupd.session import Setup, tune_for_one_run
from cleanupd.sweeper import run_sweep
from cleanupd.system.concurrency import Interrupted, Interrupts
from cleanupd.text import count, printable

_log = structlog.get_logger()


def main(config: str, verbose: str, *repos: str) -> str:
    """Runs the sweep and returns the status line. The arguments come from the command line, where "" means unset."""
    tune_for_one_run()
    configure_logging(bool(verbose))
    interrupts = Interrupts()
    try:
        with interrupts.caught():
            report = run_sweep(Setup(load_config(config), interrupts=interrupts), Request(repos=repos, use_cwd=False))
    except Interrupted:
        return "The last sweep was stopped."
    except CleanupdError as error:
        _log.error("sweep failed", error=str(error), message=f"The sweep failed: {error}")
        return f"The last sweep failed: {printable(str(error))}"
    except Exception:
        _log.exception("sweep crashed")
        return "The last sweep crashed."
    return _log_report(report)


def _log_report(report: Report) -> str:
    """Logs what a sweep did and what failed, and returns the status line."""
    done = [item for item in report.items if item.outcome == "done"]
    kept = sum(item.outcome == "kept" for item in report.items)
    for item in done:
        _log.info("done", **_fields(item), message=f"Done, {item.kind} {item.target}: {item.reason}, {item.detail}")
    for item in report.items:
        if item.reason == Reason.HOOK_FAILED:
            _log.error("hook failed", **_fields(item), message=f"Kept {item.target}: {item.detail}")
    for command in report.to_commit:
        moved = "tracked lineage has moved and awaits a commit"
        _log.info(moved, command=command, message=f"{moved.capitalize()}: {command}")
    for warning in report.warnings:
        _log.warning("warning", warning=warning, message=warning)
    for error in report.errors:
        _log.error("step failed", error=error, message=error)
    figures = {"duration_ms": report.duration_ms, "requests": report.requests, "errors": len(report.errors)}
    result = f"Sweep {report.sweep}: {len(done)} done, {kept} kept, {count(len(report.errors), 'error')}."
    _log.info("sweep finished", sweep=report.sweep, done=len(done), kept=kept, **figures, message=result)
    return result


def _fields(item: Item) -> dict[str, object]:
    return {key: value for key, value in asdict(item).items() if value not in (None, ())}


if __name__ == "__main__":
    print(main(*sys.argv[1:]))

"""One sweep for the daemon. It logs to stderr, and prints one line for systemd's status."""

import sys
from dataclasses import asdict

import structlog

from cleanupd.config.load import load_config
from cleanupd.errors import CleanupdError
from cleanupd.logs import configure_logging
from cleanupd.model.report import Report
from cleanupd.model.request import Request
from cleanupd.session import Setup
from cleanupd.sweeper import run_sweep
from cleanupd.system.interrupts import Interrupted, Interrupts
from cleanupd.system.startup import tune_for_one_run
from cleanupd.text import count, printable

_log = structlog.get_logger()


def main(config: str, verbose: str, *repos: str) -> str:
    tune_for_one_run()
    configure_logging(bool(verbose))
    interrupts = Interrupts()
    try:
        with interrupts.caught():
            report = run_sweep(Setup(load_config(config), interrupts=interrupts), Request(repos=repos, use_cwd=False))
    except Interrupted:
        return "The last sweep was stopped."
    except CleanupdError as error:
        _log.error("sweep failed", error=str(error))
        return f"The last sweep failed: {printable(str(error))}"
    except Exception:
        _log.exception("sweep crashed")
        return "The last sweep crashed."
    return _log_report(report)


def _log_report(report: Report) -> str:
    done = [item for item in report.items if item.outcome == "done"]
    kept = sum(item.outcome == "kept" for item in report.items)
    for item in done:
        _log.info("done", **{key: value for key, value in asdict(item).items() if value is not None})
    for command in report.to_commit:
        _log.info("tracked lineage has moved and awaits a commit", command=command)
    for warning in report.warnings:
        _log.warning("warning", warning=warning)
    for error in report.errors:
        _log.error("step failed", error=error)
    figures = {"duration_ms": report.duration_ms, "requests": report.requests, "errors": len(report.errors)}
    _log.info("sweep finished", sweep=report.sweep, done=len(done), kept=kept, **figures)
    return f"Sweep {report.sweep}: {len(done)} done, {kept} kept, {count(len(report.errors), 'error')}."


if __name__ == "__main__":
    print(main(*sys.argv[1:]))

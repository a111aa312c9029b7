"""Sets up logging to stderr: readable text on a terminal and in systemd's journal, and JSON lines elsewhere."""

import logging
import os
import sys

import structlog
from structlog.typing import EventDict, Processor

from cleanupd import journald
from cleanupd.text import printable

FORMAT_VARIABLE = "CLEANUPD_LOG_FORMAT"

_NON_DETAIL_KEYS = ("event", "level", "timestamp", "exception")


def configure_logging(verbose: bool) -> None:
    """Sends all logs to stderr. Only the command line and the daemon call this: a library configures no logging."""
    stamped: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso", utc=True)]
    render = _renderers()
    structlog.configure([*stamped, *render], logger_factory=structlog.WriteLoggerFactory(sys.stderr))

    # The rest of the package, and APScheduler, log through the standard library.
    handler = logging.StreamHandler(sys.stderr)
    last = [structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=last, foreign_pre_chain=stamped))
    for name, level in (("cleanupd", logging.DEBUG if verbose else logging.INFO), ("apscheduler", logging.ERROR)):
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).setLevel(level)


def _renderers() -> list[Processor]:
    wants_json = os.environ.get(FORMAT_VARIABLE, "").lower() == "json"
    if sys.stderr.isatty() and not wants_json:
        colours = not os.environ.get("NO_COLOR")
        return [
            _escape_for_terminal,
            structlog.dev.ConsoleRenderer(colors=colours, exception_formatter=structlog.dev.plain_traceback),
        ]
    is_readable = journald.stderr_is_the_journal() and not wants_json
    return [structlog.processors.format_exc_info, _as_journal_lines if is_readable else _as_json]


def _as_json(logger: object, method: str, event: EventDict) -> str:
    return journald.prefix(event["level"]) + str(structlog.processors.JSONRenderer()(logger, method, event))


def _as_journal_lines(logger: object, method: str, event: EventDict) -> str:
    """Formats an event for the journal, which adds the time. A `message` replaces the event's other keys."""
    details = (f"{key}={value}" for key, value in event.items() if key not in _NON_DETAIL_KEYS)
    lines = [event.get("message") or " ".join((event["event"], *details)), *event.get("exception", "").splitlines()]
    return "\n".join(journald.prefix(event["level"]) + printable(line) for line in lines)


def _escape_for_terminal(logger: object, method: str, event: EventDict) -> EventDict:
    """Escapes control characters for the terminal, and drops `message`, which repeats the other keys."""
    return {
        key: printable(value) if isinstance(value, str) else value for key, value in event.items() if key != "message"
    }

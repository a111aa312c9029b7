"""Logs go to stderr: readable on a terminal and in the journal, and one JSON object a line elsewhere."""

import logging
import os
import sys

import structlog
from structlog.typing import EventDict, Processor

from cleanupd import priorities
from cleanupd.text import printable

FORMAT_VARIABLE = "CLEANUPD_LOG_FORMAT"

_SAID_OTHERWISE = ("event", "level", "timestamp", "exception")


def configure_logging(verbose: bool) -> None:
    """Only the command line calls this. As a library, cleanupd configures nothing."""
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
            _inert,
            structlog.dev.ConsoleRenderer(colors=colours, exception_formatter=structlog.dev.plain_traceback),
        ]
    is_readable = priorities.stderr_is_the_journal() and not wants_json
    return [structlog.processors.format_exc_info, _as_sentence if is_readable else _as_json]


def _as_json(logger: object, method: str, event: EventDict) -> str:
    return priorities.prefix(event["level"]) + str(structlog.processors.JSONRenderer()(logger, method, event))


def _as_sentence(logger: object, method: str, event: EventDict) -> str:
    """The journal has the time. An event's `message` says all that its other keys do."""
    details = (f"{key}={value}" for key, value in event.items() if key not in _SAID_OTHERWISE)
    lines = [event.get("message") or " ".join((event["event"], *details)), *event.get("exception", "").splitlines()]
    return "\n".join(priorities.prefix(event["level"]) + printable(line) for line in lines)


def _inert(logger: object, method: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) else value for key, value in event.items() if key != "message"
    }

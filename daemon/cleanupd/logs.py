"""Logs go to stderr: readable on a terminal, and one JSON object a line elsewhere."""

import logging
import os
import sys

import structlog
from structlog.typing import EventDict, Processor

from cleanupd.text import printable


def configure_logging(verbose: bool) -> None:
    """Only the command line calls this. As a library, cleanupd configures nothing."""
    stamped: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso", utc=True)]
    render: list[Processor] = [structlog.processors.JSONRenderer()]
    if sys.stderr.isatty():
        colours = not os.environ.get("NO_COLOR")
        render = [
            _inert,
            structlog.dev.ConsoleRenderer(colors=colours, exception_formatter=structlog.dev.plain_traceback),
        ]
    else:
        render.insert(0, structlog.processors.format_exc_info)
    structlog.configure([*stamped, *render], logger_factory=structlog.WriteLoggerFactory(sys.stderr))

    # The rest of the package, and APScheduler, log through the standard library.
    handler = logging.StreamHandler(sys.stderr)
    last = [structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=last, foreign_pre_chain=stamped))
    for name, level in (("cleanupd", logging.DEBUG if verbose else logging.INFO), ("apscheduler", logging.ERROR)):
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).setLevel(level)


def _inert(logger: object, method: str, event: EventDict) -> EventDict:
    return {key: printable(value) if isinstance(value, str) else value for key, value in event.items()}

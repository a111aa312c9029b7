"""Provides what the commands share: options, the config, a session with a spinner and signals, and the exit code."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from cleanupd.cli.output import complain, config_option
from cleanupd.text import printable

if TYPE_CHECKING:
    from cleanupd.config.settings import Config
    from cleanupd.session import Session, Setup

_SECONDS_BEFORE_PROGRESS = 0.5

repo_option = click.option(
    "--repo", "repos", multiple=True, metavar="PATH", type=click.Path(), help="Only this repo. May be repeated."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def global_options(hidden: bool) -> list[click.Parameter]:
    """Returns `--config` and `--verbose`. They store their values in click's `ctx.meta`, where commands read them."""

    def remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
        if value:
            ctx.meta[f"cleanupd.{option.name}"] = value

    def enable_verbose(ctx: click.Context, option: click.Parameter, value: object) -> None:
        remember(ctx, option, value)
        if value:
            from cleanupd.logs import configure_logging

            configure_logging(verbose=True)

    option = partial(click.Option, hidden=hidden, expose_value=False)
    about_config = "The config file. Default: $CLEANUPD_CONFIG, else ~/.config/cleanupd/config.toml."
    return [
        option(["--config"], metavar="FILE", type=click.Path(readable=False), help=about_config, callback=remember),
        option(["-v", "--verbose"], count=True, help="Log each git command and request.", callback=enable_verbose),
    ]


def verbose() -> bool:
    return bool(click.get_current_context().meta.get("cleanupd.verbose"))


def config() -> "Config":
    from cleanupd.config.loading import load_config

    return load_config(config_option())


def to_seconds(ctx: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Parses a duration such as "14d", as the callback of an option."""
    from cleanupd.text import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


def to_timestamp(ctx: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Parses a time such as "7d" or "2031-04-05", as the callback of an option."""
    import time

    from cleanupd.text import parse_time

    try:
        return None if text is None else parse_time(text, time.time(), end_of_day=option.name == "until")
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


@contextmanager
def setup() -> Iterator["Setup"]:
    """Yields the `Setup` for one run. After a signal, the command prints what it did and exits with 128 + signal."""
    from cleanupd.session import Setup, tune_for_one_run
    from cleanupd.system.concurrency import Interrupted, Interrupts

    tune_for_one_run()
    loaded = config()
    ctx = click.get_current_context()
    interrupts = Interrupts()
    ctx.meta["cleanupd.interrupts"] = interrupts
    try:
        with interrupts.caught(), _spinner() as progress, saving_tracebacks():
            yield Setup(loaded, progress=progress, interrupts=interrupts)
    except Interrupted:
        finish([], [])


@contextmanager
def session() -> Iterator["Session"]:
    with setup() as run_setup:
        from cleanupd.session import open_session

        with open_session(run_setup) as opened:
            yield opened


@contextmanager
def read_only_session() -> Iterator["Session"]:
    with setup() as run_setup:
        from cleanupd.session import open_read_only

        with open_read_only(run_setup) as opened:
            yield opened


def finish(warnings: Iterable[str], errors: Iterable[str]) -> None:
    """Prints each warning and error once, and exits: with 128 + signal if interrupted, with 1 on errors, or else 0."""
    ctx = click.get_current_context()
    problems = dict.fromkeys(errors)
    for label, texts in (("warning", dict.fromkeys(warnings)), ("error", problems)):
        for text in texts:
            complain(label, text)
    if (interrupts := ctx.meta.get("cleanupd.interrupts")) and interrupts.received:
        complain("warning", "stopped by a signal. No action was left half done.")
        ctx.exit(128 + interrupts.received)
    ctx.exit(1 if problems else 0)


@contextmanager
def saving_tracebacks() -> Iterator[None]:
    """Logs the tracebacks of unexpected errors to a file. The first traceback of a run replaces the old file."""
    import logging

    from cleanupd.paths import TRACEBACKS, state_directory

    handler = logging.FileHandler(state_directory() / TRACEBACKS, mode="w", errors="backslashreplace", delay=True)
    handler.setLevel(logging.ERROR)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("cleanupd").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("cleanupd").removeHandler(handler)
        with suppress(OSError):  # the disk may be full
            handler.close()


@contextmanager
def _spinner() -> Iterator[Callable[[str], None]]:
    """Yields a function that sets the progress text. The spinner shows only on a terminal, and after a delay."""
    if not sys.stderr.isatty() or verbose() or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    import threading

    from rich.console import Console
    from rich.text import Text

    spinner = Console(stderr=True).status("")
    timer = threading.Timer(_SECONDS_BEFORE_PROGRESS, spinner.start)
    timer.start()
    try:
        yield lambda doing: spinner.update(Text(printable(doing)))
    finally:
        timer.cancel()
        timer.join()
        spinner.stop()

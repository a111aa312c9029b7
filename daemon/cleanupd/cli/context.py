"""What the commands share: options, the config, and a session with progress and signals."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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
    def keep(ctx: click.Context, option: click.Parameter, value: object) -> None:
        if value:
            ctx.meta[f"cleanupd.{option.name}"] = value

    def log_more(ctx: click.Context, option: click.Parameter, value: object) -> None:
        keep(ctx, option, value)
        if value:
            from cleanupd.logs import configure_logging

            configure_logging(verbose=True)

    about_config = "The config. Default: $CLEANUPD_CONFIG, else ~/.config/cleanupd/config.toml."
    about_verbose = "Log each git command and request."
    return [
        click.Option(
            ["--config"],
            metavar="FILE",
            type=click.Path(readable=False),
            help=about_config,
            hidden=hidden,
            expose_value=False,
            callback=keep,
        ),
        click.Option(
            ["-v", "--verbose"], count=True, help=about_verbose, hidden=hidden, expose_value=False, callback=log_more
        ),
    ]


def verbose() -> bool:
    return bool(click.get_current_context().meta.get("cleanupd.verbose"))


def config() -> "Config":
    from cleanupd.config.settings import load_config

    return load_config(config_option())


def duration(ctx: click.Context, option: click.Parameter, text: str | None) -> float | None:
    from cleanupd.text import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


@contextmanager
def setup() -> Iterator["Setup"]:
    """After a signal, the command prints what it has done and then exits as the signal would have it."""
    from cleanupd.session import Setup, tune_for_one_run
    from cleanupd.system.concurrency import Interrupted, Interrupts

    tune_for_one_run()
    loaded = config()
    ctx = click.get_current_context()
    interrupts = Interrupts()
    ctx.meta["cleanupd.interrupts"] = interrupts
    try:
        with interrupts.caught(), _progress() as progress, _saving_tracebacks():
            yield Setup(loaded, progress=progress, interrupts=interrupts)
    except Interrupted:
        finish([], [])


@contextmanager
def session() -> Iterator["Session"]:
    with setup() as provided:
        from cleanupd.session import open_session

        with open_session(provided) as opened:
            yield opened


@contextmanager
def looking() -> Iterator["Session"]:
    with setup() as provided:
        from cleanupd.session import open_read_only

        with open_read_only(provided) as opened:
            yield opened


def finish(warnings: Iterable[str], errors: Iterable[str]) -> None:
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
def _saving_tracebacks() -> Iterator[None]:
    """Writes the tracebacks of unforeseen errors to a file, which each run that has one begins anew."""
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
def _progress() -> Iterator[Callable[[str], None]]:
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

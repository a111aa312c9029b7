"""Defines the `cleanupd` command group, which loads each command by name and turns errors into exit codes.

A user's mistake gets one line, an interrupt exits quietly, and only a bug shows a traceback.
"""

import os
import sys
from importlib import import_module
from typing import Any

import click

from cleanupd import __version__
from cleanupd.cli import context
from cleanupd.cli.output import complain
from cleanupd.errors import CleanupdError, describe, log_traceback

_SECTIONS = {
    "The six that most people need": ["init", "sweep", "status", "why", "du", "undo"],
    "Set up": ["demo", "doctor", "service", "daemon", "agents", "hook", "completion"],
    "Clean by hand": ["done", "park", "discard", "trim", "free", "commit-lineage"],
    "Steer": ["hold", "release", "register", "unregister"],
    "Look back": ["snapshot", "trash", "browse", "report", "log", "verify", "summarize", "learnings"],
}
# A command lives in the module of its own name, unless it is listed here.
_MODULES = {
    **dict.fromkeys(("discard", "trim"), "park"),
    **dict.fromkeys(("hold", "release", "register", "unregister"), "marks"),
    **dict.fromkeys(("done", "hook"), "agents"),
}
_EPILOG = """\b
Examples:
  cleanupd demo                    see it work on a throwaway repo
  cleanupd sweep --once --dry-run  see what it would do here
  cleanupd service install         leave it running
  cleanupd why ../app-180          see why something is still there
  cleanupd undo ../app-180         bring a worktree back, whoever removed it

\b
Exit codes:
  0  done; keeping something is not an error
  1  a step failed, a forge or repo could not be read, or a request was refused
  2  bad usage or config; nothing was touched
  3  another sweep still held the lock after lock_timeout
"""


class _Cleanupd(click.Group):
    """Imports a command's module only when it is needed, and handles the errors that end a whole run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in _SECTIONS.values() for name in names)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.commands and name in self.list_commands(ctx):
            function = name.replace("-", "_")
            command = getattr(import_module(f"cleanupd.cli.{_MODULES.get(name, function)}"), function)
            _accept_global_options(command)
            self.add_command(command)
        return self.commands.get(name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if self.get_command(ctx, args[0]) is None:  # load them all, so that click can suggest the closest name
            for name in self.list_commands(ctx):
                self.get_command(ctx, name)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            complain("error", f"{error.format_message()} See `{(error.ctx or ctx).command_path} --help`.")
            ctx.exit(2)
        except CleanupdError as error:
            log_traceback(error)
            complain("error", str(error))
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise the flush at exit fails too
            ctx.exit(141)
        except OSError as error:
            log_traceback(error)
            complain("error", f"{describe(error)}. Check that path, and the disk.")
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(130)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:14}", command.get_short_help_str(62)) for command in commands])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        formatter.write_text(_EPILOG)


@click.group(cls=_Cleanupd, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="cleanupd", message="%(prog)s %(version)s")
def main() -> None:
    """Removes merged git worktrees, parks idle ones and archives finished lineage. It keeps everything else and
    says why. All that it removes can be restored, except caches. With snapshots, so can what other tools delete."""


def _accept_global_options(command: click.Command) -> None:
    """Lets `--config` and `--verbose` come after the command's name too."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _accept_global_options(subcommand)
    else:
        command.params += context.global_options(hidden=True)


main.params += context.global_options(hidden=False)

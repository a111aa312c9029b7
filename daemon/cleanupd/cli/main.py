"""The commands. A user's mistake, an interrupt and a bug each end differently; only a bug shows a traceback."""

import os
import sys
from typing import Any

import click

from cleanupd import __version__
from cleanupd.cli import (
    commit_lineage,
    completion,
    context,
    demo,
    doctor,
    du,
    init,
    learnings,
    log,
    marks,
    park,
    service,
    status,
    summarize,
    sweep,
    trash,
    undo,
    verify,
    why,
)
from cleanupd.cli.output import complain
from cleanupd.errors import CleanupdError, describe

_SECTIONS: dict[str, list[click.Command]] = {
    "Start": [demo.demo, init.init, doctor.doctor, service.service, completion.completion],
    "Clean": [
        sweep.sweep,
        park.park,
        park.discard,
        park.trim,
        undo.undo,
        marks.hold,
        marks.release,
        marks.register,
        marks.unregister,
        trash.trash,
        commit_lineage.commit_lineage,
    ],
    "Look": [status.status, du.du, why.why, log.log, verify.verify, summarize.summarize, learnings.learnings],
}
_EPILOG = """\b
Examples:
  cleanupd demo                    see it work on a throwaway repo
  cleanupd sweep --once --dry-run  see what it would do here
  cleanupd du                      see what takes the disk
  cleanupd why ../app-180          see why something is still there
  cleanupd park ../app-180         put unfinished work away
  cleanupd undo ../app-180         take a removal back

\b
Exit codes:
  0  done; keeping something is not an error
  1  a step failed, a forge or repo could not be read, or a command said no
  2  bad usage or config; nothing was touched
  3  another sweep still held the lock after lock_timeout
"""


class _Cleanupd(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            complain("error", f"{error.format_message()} See `{(error.ctx or ctx).command_path} --help`.")
            ctx.exit(2)
        except CleanupdError as error:
            complain("error", str(error))
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
            ctx.exit(141)
        except OSError as error:
            complain("error", f"{describe(error)}. Check that path, and the disk.")
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(130)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:14}", command.get_short_help_str(62)) for command in commands])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        formatter.write_text(_EPILOG)


@click.group(cls=_Cleanupd, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="cleanupd", message="%(prog)s %(version)s")
def main() -> None:
    """Removes merged git worktrees, parks idle ones and archives finished lineage. It keeps all else and says why,
    and it can bring back all that it took but caches."""


def _accept_global_options(command: click.Command) -> None:
    """People put them after the command too."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _accept_global_options(subcommand)
    else:
        command.params += context.global_options(hidden=True)


main.params += context.global_options(hidden=False)
for _section in _SECTIONS.values():
    for _command in _section:
        _accept_global_options(_command)
        main.add_command(_command)

"""Defines `cleanupd summarize`, which prints or saves the learning summary of one lineage folder."""

from typing import TYPE_CHECKING

import click

from cleanupd.cli.output import complain, print_json, say

if TYPE_CHECKING:
    from pathlib import Path

_EPILOG = """\b
Examples:
  cleanupd summarize docs/lineage/active/180-testing
  cleanupd summarize docs/lineage/done/180-testing --json
  for d in docs/lineage/done/*/; do cleanupd summarize "$d" --write; done
"""


@click.command(epilog=_EPILOG)
@click.argument("directory", metavar="DIR", type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of Markdown.")
@click.option("--write", is_flag=True, help="Save the summary in DIR, unless it is there already. Never overwrites.")
def summarize(directory: str, as_json: bool, write: bool) -> None:
    """Show the learning summary of one lineage folder.

    Needs no config, repo or network.
    """
    import msgspec

    from cleanupd.summary.markdown import markdown_lines
    from cleanupd.summary.on_demand import current_summary, resolve_lineage_folder, save

    folder = resolve_lineage_folder(directory)
    summary = current_summary(folder, _files_to_leave_out(folder) if write else ())
    if write:
        path, written = save(folder, summary)
        report = f"wrote {path}" if written else f"{path} is up to date"
        if not as_json:
            say(report)
            return
        complain("note", report)
    if as_json:
        print_json(msgspec.to_builtins(summary))
    else:
        for line in markdown_lines(summary):
            say(line)


def _files_to_leave_out(folder: "Path") -> tuple[str, ...]:
    """Returns the git-ignored files that a saved summary must not quote, because the summary may be committed."""
    from cleanupd.git.run import Git
    from cleanupd.observe.ignored_lineage import withheld_from_summary

    return withheld_from_summary(Git(), folder)

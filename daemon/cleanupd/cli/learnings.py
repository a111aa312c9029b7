"""Defines `cleanupd learnings`, which reports on and searches the summaries of archived lineage."""

import click

from cleanupd.cli import context
from cleanupd.cli.output import complain, print_json, say
from cleanupd.text import count

_EPILOG = """\b
Examples:
  cleanupd learnings
  cleanupd learnings why do uploads time out
  cleanupd learnings cart.py ImportError --json
  cleanupd learnings --brief retry upload >> prompt.md
"""


@click.command(epilog=_EPILOG)
@click.argument("words", metavar="[WORD]...", nargs=-1)
@click.option("--brief", is_flag=True, help="Print the lessons that apply, as Markdown for an agent's prompt.")
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="Show the top N. Default: 10; with --json, all.")
@context.json_option
def learnings(words: tuple[str, ...], brief: bool, limit: int | None, as_json: bool) -> None:
    """Show patterns across all archived lineage.

    Given WORDs, show the folders whose summaries match them, best match first.
    """
    from cleanupd.paths import learnings_index
    from cleanupd.session import tune_for_one_run

    if brief and as_json:
        raise click.UsageError("--brief is Markdown. Give it or --json, not both.")
    import msgspec

    from cleanupd.model.repo import ARCHIVE_BRANCH
    from cleanupd.operations import lookups
    from cleanupd.summary.lessons import brief as briefing
    from cleanupd.summary.lessons.learnings import compute_learnings, search_archives
    from cleanupd.summary.lessons.report import report_lines

    tune_for_one_run()
    problems: list[str] = []
    archives, waiting = lookups.find_archives(context.config(), problems)
    for problem in problems:
        complain("warning", problem)
    result = search_archives(archives, words, learnings_index())
    if waiting:
        note = (
            f"{count(waiting, 'archived folder')} on the branch {ARCHIVE_BRANCH} will count once you have merged "
            "that branch into the checkout."
        )
        if not (result.digests or words or as_json):
            say(note, hang=0)
            return
        complain("note", note)
    if as_json:
        print_json(msgspec.to_builtins(compute_learnings(result, limit)))
        return
    if brief:
        for line in briefing.brief(result, limit):
            say(line)
    else:
        for line in report_lines(result, limit):
            say(line, hang=4)
    for note in result.notes:
        complain("warning", note)

import click

from cleanupd.cli.output import complain, print_json, say

_EXAMPLES = """\b
Examples:
  cleanupd learnings
  cleanupd learnings timeout
  cleanupd learnings cart.py ImportError --json
"""


@click.command(epilog=_EXAMPLES)
@click.argument("words", metavar="[WORD]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for a script or an agent's prompt.")
def learnings(words: tuple[str, ...], as_json: bool) -> None:
    """Show patterns across all archived lineage.

    With words, show just the folders whose summaries contain every one, in any case.
    """
    import msgspec

    from cleanupd.cli.context import archive_directories
    from cleanupd.summary.learnings import learn
    from cleanupd.summary.learnings_text import report_lines

    learned = learn(archive_directories(), words)
    if as_json:
        print_json(msgspec.to_builtins(learned))
        return
    for line in report_lines(learned):
        say(line, hang=4)
    for note in learned.notes:
        complain("warning", note)

"""Defines `cleanupd trash`, with the subcommands that read it and those that shrink or empty it."""

import re
import sys
import warnings
from typing import TYPE_CHECKING, Any

import click

from cleanupd.cli import context
from cleanupd.cli.completion import complete_trashed
from cleanupd.cli.output import complain, file_output, print_json, say, terminal_width
from cleanupd.errors import CleanupdError
from cleanupd.text import ago, count, format_list, format_size, printable

if TYPE_CHECKING:
    from cleanupd.model.entry import Entry
    from cleanupd.model.report import Item


_MAX_LINES = 20  # of each list that `show` prints on a terminal
_FILE_LISTS = ("changed", "untracked", "ignored_work", "submodules_with_commits")
_MAX_LINE_LENGTH = 200
_EPILOG = """\b
Examples:
  cleanupd trash list
  cleanupd trash grep -i retry
  cleanupd trash show app-180
  cleanupd trash diff app-180 | git apply
  cleanupd trash get app-180 .env
  cleanupd trash compact
  cleanupd trash purge --older-than 7d
"""


@click.group(epilog=_EPILOG)
def trash() -> None:
    """List, search, read, shrink or empty the trash."""


@trash.command("list")
@context.repo_option
@context.json_option
def list_(repos: tuple[str, ...], as_json: bool) -> None:
    """List what can be undone or was set aside, newest first."""
    import time

    from cleanupd.cli.output import Table

    problems: list[str] = []
    entries = _read_entries(repos, problems)[::-1]
    if as_json:
        print_json([_as_dict(entry) for entry in entries])
    else:
        say(f"The trash holds {_count_and_size(entries)}." if entries else "The trash is empty.", bold=True)
        rows = [(it.item("done"), _describe(it, time.time())) for it in entries]
        Table(item for item, _ in rows).rows(rows, "done")
    context.finish(problems, [])


@trash.command()
@click.argument("target", metavar="ACTION|TARGET", shell_complete=complete_trashed)
@click.option("--all", "show_all", is_flag=True, help="Show long lists in full.")
@context.repo_option
@context.json_option
def show(target: str, show_all: bool, repos: tuple[str, ...], as_json: bool) -> None:
    """Show the commits and files that only one entry holds."""
    import time

    from cleanupd.operations.trash_contents import read_entry_contents

    (entry,) = _find_entries((target,), repos)
    problems: list[str] = []
    contents = read_entry_contents(context.config(), entry, problems)
    if as_json:
        commits = {name: [it._asdict() for it in getattr(contents, name)] for name in ("commits", "reflog_commits")}
        files = {name: getattr(contents.files, name) for name in _FILE_LISTS}
        print_json(_as_dict(entry) | commits | files | {"set_aside": contents.set_aside})
        context.finish(problems, [])

    say(entry.target, bold=True)
    say(_describe(entry, time.time()), hang=2)
    say(f"{entry.reason}: {entry.detail}", hang=2)
    limit = _MAX_LINES if terminal_width() and not show_all else sys.maxsize
    for title, lines in contents.sections().items():
        say()
        say(f"{title} ({len(lines)})", bold=True)
        for line in lines[:limit]:
            say(f"  {line}")
        if len(lines) > limit:
            say(f"  ... and {len(lines) - limit} more; see them with --all")
    if not (contents.sections() or problems):
        say()
        nothing = "It holds no work of its own, unless that is in a cache or in ignored output such as build/."
        say(f"Its files are in {entry.archived_to}." if entry.archived_to else nothing, hang=0)
    context.finish(problems, [])


@trash.command()
@click.argument("target", metavar="ACTION|TARGET", shell_complete=complete_trashed)
@context.repo_option
def diff(target: str, repos: tuple[str, ...]) -> None:
    """Print a removed worktree's uncommitted work as a patch.

    The patch has its untracked files too, but no ignored ones. `git apply` takes it on the worktree's last commit. On
    a terminal, binary files are only named.
    """
    from cleanupd.git.run import Git
    from cleanupd.model.entry import WorktreeEntry
    from cleanupd.observe.trashed_work import write_patch
    from cleanupd.operations.trash_contents import require_done

    (entry,) = _find_entries((target,), repos)
    require_done(entry)
    if not isinstance(entry, WorktreeEntry):
        raise CleanupdError(f"the trash has no worktree of {entry.target}. `cleanupd trash show` says what it has.")
    with file_output() as sink:
        left_out = write_patch(Git(context.config().git_timeout), entry, sink, with_binary=not sys.stdout.isatty())
    if left_out:
        remedy = "`cleanupd trash get TARGET PATH@index` prints a staged file."
        complain("warning", f"the patch lacks what was staged for {format_list(left_out)}. {remedy}")


@trash.command(epilog="Prints NAME:PATH:LINE:TEXT, the newest entries first. Exits 1 if nothing matches.")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@click.argument("pattern")
@context.repo_option
def grep(ignore_case: bool, pattern: str, repos: tuple[str, ...]) -> None:
    """Search the work that only the trash holds.

    PATTERN is a Python regular expression. It is looked for in all that `trash show` lists for each entry: the files,
    the commits' subjects, and the files that those commits wrote.
    """
    from cleanupd.observe.short_names import entry_names
    from cleanupd.operations.trash_search import TrashSearch

    try:
        with warnings.catch_warnings(action="error"):  # Python only warns of `[[:digit:]]`, and reads it another way
            compiled = re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, RecursionError, OverflowError, Warning) as error:
        raise click.UsageError(f"{pattern} is not a regular expression of Python's: {error}.") from None
    search = TrashSearch(context.config(), compiled)
    entries = _read_entries(repos, search.problems)
    names = entry_names(entries)
    found = False
    for hit in search.hits(entries[::-1]):
        say(f"{names[hit.entry.path]}:{hit.path}:{hit.line}:{_excerpt(hit.text.expandtabs(4), compiled)}")
        found = True
    for problem in dict.fromkeys(search.problems):
        complain("warning", problem)
    click.get_current_context().exit(0 if found else 1)


def _excerpt(line: str, pattern: re.Pattern[str]) -> str:
    """Cuts a very long line, such as minified code, to the part around its match. Piped output is never cut."""
    if len(line) <= _MAX_LINE_LENGTH or not terminal_width():
        return line
    match = pattern.search(line)
    start = max((match.start() if match else 0) - _MAX_LINE_LENGTH // 4, 0)
    return f"{'...' if start else ''}{line[start : start + _MAX_LINE_LENGTH]}..."


@trash.command()
@click.argument("target", metavar="ACTION|TARGET", shell_complete=complete_trashed)
@click.argument("path")
@context.repo_option
def get(target: str, path: str, repos: tuple[str, ...]) -> None:
    """Print a file from a removed worktree, or a set-aside file.

    PATH is relative to the top of that worktree, and may be a version that `trash grep` printed. This changes nothing.
    """
    from cleanupd.git.run import Git
    from cleanupd.operations.trashed_file import entries_with_file, write_file

    (entry,) = _find_entries((target,), repos)
    entry, *others = entries_with_file(entry, _read_entries((entry.repo,), []), path)
    with file_output() as sink:
        write_file(Git(context.config().git_timeout), entry, path, sink)
    context.finish([f"`cleanupd trash get action:{it.action} PATH` gives another version of it." for it in others], [])


@trash.command()
@context.repo_option
@context.json_option
def compact(repos: tuple[str, ...], as_json: bool) -> None:
    """Shrink the trash now. Undo still restores everything but caches."""
    with context.session() as session, session.setup.interrupts.deferred():
        from cleanupd.operations.trash import compact_all

        items = compact_all(session, repos)
    _print_result(items, "Nothing to compact.", as_json)
    context.finish(session.warnings, session.errors)


@trash.command()
@click.argument("targets", nargs=-1, metavar="[ACTION|TARGET]...", shell_complete=complete_trashed)
@click.option("--older-than", callback=context.to_seconds, metavar="DURATION", help="Only entries older than this.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@context.repo_option
@context.json_option
def purge(targets: tuple[str, ...], older_than: float | None, yes: bool, repos: tuple[str, ...], as_json: bool) -> None:
    """Delete entries for good. This cannot be undone.

    Without arguments it deletes every entry, except parked worktrees and half-done removals or archives. A purged
    worktree's snapshots go with it.
    """
    import time

    from cleanupd.operations.trash import choose_to_purge, entries_older_than, purge_chosen

    # Choose before locking: the prompt must not block the daemon, and a "yes" must not cover entries made since.
    if targets:
        chosen = _find_entries(targets, repos, for_purge=True)
    else:
        chosen = choose_to_purge(_read_entries(repos, []), by_age=older_than is not None)
    if older_than:
        chosen = entries_older_than(chosen, older_than, time.time())
    if chosen and not yes:
        if not sys.stdin.isatty():
            raise click.UsageError(f"This would delete {_count_and_size(chosen)} for good. Add --yes.")
        unfinished = [entry.target for entry in chosen if entry.may_hold_unfinished_work]
        question = f"Delete {_count_and_size(chosen)} for good, with any ignored files in them"
        if unfinished:
            question += f", and the uncommitted work and unmerged commits of {printable(format_list(unfinished))}"
        click.confirm(f"{question}?", abort=True, err=True)
    with context.session() as session, session.setup.interrupts.deferred():
        items = purge_chosen(session, chosen, repos)
    _print_result(items, "Nothing to purge.", as_json)
    if not (targets or as_json) and (parked := [entry for entry in _read_entries(repos, []) if entry.is_parked]):
        say(f"Parked work stays: {_count_and_size(parked)}. `cleanupd trash purge TARGET` takes one.", hang=0)
    context.finish(session.warnings, session.errors)


def _find_entries(targets: tuple[str, ...], repos: tuple[str, ...], for_purge: bool = False) -> list["Entry"]:
    from cleanupd.ledger.database import read_ledger
    from cleanupd.operations.lookups import find_entry, refuse_name_of_live_worktree

    config = context.config()
    with read_ledger() as ledger:
        named = [find_entry(config, ledger, text, repos, []) for text in targets]
        if for_purge:
            for text, entry in zip(targets, named, strict=True):
                refuse_name_of_live_worktree(config, ledger, text, entry, repos)
    return list({entry.path: entry for entry in named}.values())


def _read_entries(repos: tuple[str, ...], problems: list[str]) -> list["Entry"]:
    from cleanupd.ledger.database import read_ledger
    from cleanupd.observe.locate import all_entries, locate_all_repos

    config = context.config()
    with read_ledger() as ledger:
        return all_entries(locate_all_repos(config, ledger, repos), problems)


def _count_and_size(entries: list["Entry"]) -> str:
    return f"{count(len(entries), 'entry', 'entries')} ({format_size(sum(entry.bytes for entry in entries))})"


def _describe(entry: "Entry", now: float) -> str:
    kind = f"{entry.reason} {entry.kind}" if entry.reason in ("parked", "vanished") else entry.kind
    text = f"action {entry.action}: {kind}, {_state(entry)}, {format_size(entry.bytes)}, {ago(entry.time, now)}"
    return f"{text}; set aside {format_list(entry.set_aside)}" if entry.set_aside else text


def _state(entry: "Entry") -> str:
    return entry.display_state if entry.state == "done" else "half-done"


def _as_dict(entry: "Entry") -> dict[str, Any]:
    from cleanupd.text import to_iso

    return {
        "action": entry.action,
        "sweep": entry.sweep,
        "repo": entry.repo,
        "kind": entry.kind,
        "target": entry.target,
        "reason": entry.reason,
        "pr": entry.pr,
        "issue": entry.issue,
        "bytes": entry.bytes,
        "time": to_iso(entry.time),
        "branch": entry.on_branch,
        "state": _state(entry),
        "path": str(entry.path),
        "set_aside": entry.set_aside,
    }


def _print_result(items: list["Item"], if_empty: str, as_json: bool) -> None:
    from dataclasses import asdict

    from cleanupd.cli.output import headline, print_set_aside

    if as_json:
        print_json([asdict(item) for item in items])
        return
    done = [item for item in items if item.outcome == "done"]
    say(headline(done, len(items) - len(done)) if items else if_empty)
    for item in items:
        if item.outcome == "kept":
            say(f"  {item.target}: {item.detail}", hang=4)
    print_set_aside(done)

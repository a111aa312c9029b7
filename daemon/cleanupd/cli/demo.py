"""Defines `cleanupd demo`, which runs real commands on a throwaway repo and prints them as a shell session."""

import click

from cleanupd.cli import context
from cleanupd.cli.output import say


@click.command()
def demo() -> None:
    """Watch a sweep, park, compact and undo on a throwaway repo.

    It needs no config, token or network, and leaves your ledger alone.
    """
    import tempfile
    from pathlib import Path

    from cleanupd.cli.output import headline, print_report
    from cleanupd.git.demo_repo import destroy_worktree
    from cleanupd.model.sweep import Request
    from cleanupd.operations.demo import build_demo
    from cleanupd.operations.park import Selection, run_command
    from cleanupd.operations.trash import compact_or_purge
    from cleanupd.operations.undo import entries_named, undo_all
    from cleanupd.paths import real_path
    from cleanupd.session import Setup, open_session
    from cleanupd.sweeper import run_sweep
    from cleanupd.trash.store import read_entries

    with tempfile.TemporaryDirectory(prefix="cleanupd-demo-") as temporary:
        root = Path(real_path(temporary))
        setup = Setup(build_demo(root), state=root / "state")
        say("A throwaway repo has three worktrees, each with a node_modules, and one lineage folder.")
        _prompt("cleanupd sweep --once")
        report = run_sweep(setup, Request())
        print_report(report, short=True)
        _prompt("cleanupd park app-billing")
        park_report = run_command(setup, "park", Selection(("app-billing",)), dry_run=False)
        print_report(park_report, short=True)
        warnings = [*report.warnings, *park_report.warnings]
        errors = [*report.errors, *park_report.errors]
        entries = read_entries(root / "app/.git", [])
        parked_entries = [entry for entry in entries if entry.is_parked]
        if not parked_entries:
            context.finish(warnings, [*errors, "the demo could park nothing. Run `cleanupd doctor`."])

        with open_session(setup) as session:
            _prompt("cleanupd trash compact")
            say(headline(compact_or_purge(session, [it for it in entries if it.can_compact], "compacted"), kept=0))

            _prompt("cleanupd undo app-billing")
            for restored in undo_all(session, parked_entries):
                say(f"Put back {Path(restored.place).name}")
        _prompt("cat app-billing/notes.md app-billing/.env  # git has neither")
        for path in ("app-billing/notes.md", "app-billing/.env"):
            say((root / path).read_text().strip())

        _prompt("git worktree remove --force app-search  # as another tool might")
        destroy_worktree(root / "app", root / "app-search")
        with open_session(setup) as later:
            _prompt("cleanupd undo app-search")
            for restored in undo_all(later, entries_named(later, ["app-search"], [str(root / "app")])):
                say(f"Put back {Path(restored.place).name}")
        _prompt("cat app-search/draft.py")
        say((root / "app-search/draft.py").read_text().strip())
    say()
    say("To see what it would do in a repo of yours: cleanupd sweep --once --dry-run")
    context.finish(warnings, [*errors, *session.errors, *later.errors])


def _prompt(command: str) -> None:
    say()
    say(f"$ {command}", colour="cyan")

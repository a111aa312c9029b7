import click

from cleanupd.cli import context
from cleanupd.cli.output import say


@click.command()
def demo() -> None:
    """Watch a real sweep and an undo on a throwaway repo.

    It needs no config, token or network, and leaves your ledger alone.
    """
    import tempfile
    from pathlib import Path

    from cleanupd.cli.sweep_report import print_report
    from cleanupd.model.request import Request
    from cleanupd.operations.demo import build_demo
    from cleanupd.operations.trash import undo_all
    from cleanupd.session import Setup, open_session
    from cleanupd.sweeper import run_sweep
    from cleanupd.trash.store import read_entries

    with tempfile.TemporaryDirectory(prefix="cleanupd-demo-") as scratch:
        root = Path(scratch).resolve()
        setup = Setup(build_demo(root), state=root / "state")
        say("A throwaway repo has three worktrees and one lineage folder.")
        _prompt("cleanupd sweep --once")
        report = run_sweep(setup, Request())
        print_report(report, short=True)
        removed = [entry for entry in read_entries(root / "app/.git", []) if entry.kind == "worktree"]
        if not removed:
            context.finish(report.warnings, [*report.errors, "the demo removed nothing. Run `cleanupd doctor`."])

        _prompt(f"cleanupd undo {Path(removed[0].target).name}")
        with open_session(setup) as session:
            for item in undo_all(session, removed):
                say(f"Put back {Path(item.target).name}")
        _prompt("cat app-login/.env  # git ignores it, so this was the only copy")
        say((root / "app-login/.env").read_text().strip())
    say()
    say("To see what it would do in a repo of yours: cleanupd sweep --once --dry-run")
    context.finish(report.warnings, [*report.errors, *session.errors])


def _prompt(command: str) -> None:
    say()
    say(f"$ {command}", colour="cyan")

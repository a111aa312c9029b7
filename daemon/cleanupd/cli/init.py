import click

from cleanupd.cli import context
from cleanupd.cli.output import say
from cleanupd.text import count


@click.command(epilog="Example: cleanupd init ~/Projects")
@click.argument("places", nargs=-1, metavar="[DIR]...", type=click.Path(readable=False))
def init(places: tuple[str, ...]) -> None:
    """Find your repos and write a commented config.

    It looks in each DIR. With none, it looks around the current directory, and takes from your home directory the
    repos that have worktrees or lineage. It never overwrites a config.
    """
    from cleanupd import locations
    from cleanupd.operations.first_config import find_repos, refuse_existing, write_config

    path = locations.config_path(context.config_option())
    refuse_existing(path)
    found, problems = find_repos(places)
    write_config(path, found)
    say(f"Wrote {path} with {count(len(found), 'repo')}.", bold=True, hang=2)
    for it in found:
        parts = [count(len(it.repo.linked), "worktree"), count(it.folders, "lineage folder")]
        parts[-1] += f" ({it.tracked_folders} tracked by git)" if it.tracked_folders else ""
        parts += [] if it.repo.forge_repos else ["no known forge (see the config)"]
        say(f"  {it.repo.path}: {', '.join(parts)}", hang=4)
    if not found:
        say("Add yours under [[repo]], or a directory to search under `roots`.", hang=0)
    say()
    say(
        "Finished lineage that git tracks is moved to done/ and left for you to commit. To have it committed, put on a "
        'branch of its own or left in place, set lineage.tracked to "commit", "branch" or "skip".',
        hang=0,
    )
    say()
    say("Next:")
    say("  cleanupd doctor                  check tokens and forges")
    say("  cleanupd sweep --once --dry-run  see what would go")
    say("  cleanupd service install         leave it running")
    context.finish(problems, [])

"""Defines `cleanupd init`, which writes a first config and says what it sets."""

import click

from cleanupd.cli import context
from cleanupd.cli.output import config_option, say
from cleanupd.text import count


@click.command(epilog="Example: cleanupd init ~/Projects")
@click.argument("directories", nargs=-1, metavar="[DIR]...", type=click.Path(readable=False))
def init(directories: tuple[str, ...]) -> None:
    """Find your repos and write a commented config.

    It searches each DIR. By default it searches the current directory, and your home directory for repos that have
    worktrees or lineage. The new config turns on the policies for idle worktrees. It never overwrites a config.
    """
    import shlex

    from cleanupd.operations import first_config
    from cleanupd.paths import config_path

    path = config_path(config_option())
    first_config.require_no_config(path)
    found, problems = first_config.find_repos(directories)
    roots = first_config.choose_roots(directories, found)
    first_config.write_config(path, roots, found)
    say(f"Wrote {path} with {count(len(found), 'repo')}.", bold=True, hang=2)
    for entry in found:
        parts = [count(len(entry.repo.linked), "worktree"), count(entry.folders, "lineage folder")]
        if entry.tracked_folders:
            parts[-1] += f" ({entry.tracked_folders} tracked by git)"
        if entry.repo.forge_is_unknown:
            parts.append("no known forge, so its worktrees stay (see the config)")
        say(f"  {entry.repo.path}: {', '.join(parts)}", hang=4)
    if not (found or roots):
        say("Add yours under [[repo]], or a directory to search under `roots`.", hang=0)
    say()
    say("It sets:")
    if roots:
        listed = ", ".join(map(str, roots))
        say(f"  {'roots':22}  every repo in {listed} is swept, also one that you clone later", hang=26)
    for key, value, effect in first_config.INITIAL_SETTINGS:
        setting = f"{key} = {first_config.as_toml(value)}"
        say(f"  {setting:22}  {effect}", hang=26)
    say()
    say("Next:")
    program = shlex.join(["cleanupd", "--config", str(path)]) if config_option() else "cleanupd"
    say(f"  {program} doctor                  check tokens and forges")
    say(f"  {program} sweep --once --dry-run  see what would go")
    say(f"  {program} service install         leave it running")
    context.finish(problems, [])

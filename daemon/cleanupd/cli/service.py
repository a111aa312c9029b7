import click

from cleanupd.cli import context
from cleanupd.cli.output import complain, say
from cleanupd.errors import StepError


@click.group(epilog="Example: cleanupd service install --copy-env")
def service() -> None:
    """Install or uninstall the systemd user service."""


@service.command()
@click.option("--copy-env", is_flag=True, help="Copy this shell's token and proxy variables to the environment file.")
def install(copy_env: bool) -> None:
    """Write the user unit and its environment file, and start it.

    Run it again after moving or upgrading cleanupd. Exits 1 if the service could not be started.
    """
    import shlex

    from cleanupd.locations import own_command
    from cleanupd.service import install as unit

    config = context.config()
    unit.write_unit(context.config_option())
    absent = unit.write_environment(config, copy_env)
    say(f"Wrote {unit.unit_path()}")
    say(f"Tokens for the service go in {unit.environment_path()} (mode 600), unless `gh auth token` has them.", hang=2)
    if absent:
        complain("note", f"the service will not see {', '.join(absent)} from this shell. Add --copy-env to copy them.")
    if not (config.repo or config.roots):
        complain("note", "no repo is configured, so it will sweep only registered ones. Run `cleanupd init`.")
    try:
        unit.systemctl("daemon-reload")
    except StepError as error:
        command = shlex.join(own_command())
        say("Without systemd, keep the daemon running in tmux or under another supervisor:", hang=0)
        say(f"  {command} sweep")
        say("or sweep from cron:")
        say(f"  */10 * * * * {command} sweep --once >/dev/null")
        context.finish([], [f"the service was not started, as there is no systemd user session here ({error})."])
    try:
        unit.systemctl("enable", unit.UNIT)
        unit.systemctl("restart", unit.UNIT)
    except StepError as error:
        context.finish([], [f"the service did not start: {error}. See `journalctl --user -u cleanupd`."])
    say("Started. Watch it with `cleanupd status` or `journalctl --user -u cleanupd`.", bold=True, hang=0)
    say("It stops when you log out, unless you run `loginctl enable-linger`.", hang=0)


@service.command()
def uninstall() -> None:
    """Stop the service and remove its unit. All else stays."""
    from cleanupd.service import install as unit

    if not unit.unit_path().exists():
        say("The service is not installed.")
        return
    unit.check_unit_is_ours()
    try:
        unit.systemctl("disable", "--now", unit.UNIT)
        unit.unit_path().unlink()
        unit.systemctl("daemon-reload")
    except StepError as error:
        complain("warning", f"systemd was not told ({error}). If a daemon is running, stop it yourself.")
        unit.unit_path().unlink(missing_ok=True)
    say(f"Removed {unit.unit_path()}")
    say(f"The config, the ledger, the trash and {unit.environment_path()} stay.", hang=2)

"""Defines `cleanupd service install` and `uninstall`, for systemd and launchd."""

import click

from cleanupd.cli import context
from cleanupd.cli.output import complain, config_option, say
from cleanupd.errors import StepError


@click.group(epilog="Example: cleanupd service install --copy-env")
def service() -> None:
    """Install or uninstall the systemd service or LaunchAgent."""


@service.command()
@click.option("--copy-env", is_flag=True, help="Copy this shell's token and proxy variables to the environment file.")
def install(copy_env: bool) -> None:
    """Install the systemd user unit or LaunchAgent, and start it.

    It also writes the service's environment file. The service gets this shell's PATH. Run this again after changing
    PATH, or after moving or upgrading cleanupd. Exits 1 if the service could not be started.
    """
    import shlex

    from cleanupd.service import environment
    from cleanupd.service.definition import NoUserSession, write_definition
    from cleanupd.service.manager import current_manager

    config = context.config()
    manager = current_manager()
    command = environment.service_command(config_option())
    write_definition(manager.definition_path(), manager.definition(command, environment.service_variables()))
    not_copied = environment.write_env_file(config, copy_env)
    say(f"Wrote {manager.definition_path()}")
    say(f"Tokens for the service go in {environment.env_file_path()} (mode 600), unless gh or glab has them.", hang=2)
    if not_copied:
        complain(
            "note", f"the service will not see {', '.join(not_copied)} from this shell. Add --copy-env to copy them."
        )
    if not (config.repo or config.roots):
        complain("note", "no repo is configured, so it will sweep only registered ones. Run `cleanupd init`.")
    try:
        manager.start()
    except NoUserSession as error:
        say(f"Without {manager.NAME}, keep the daemon running in tmux or under another supervisor:", hang=0)
        say(f"  {shlex.join(command)}")
        say("or sweep from cron:")
        say(f"  */10 * * * * {shlex.join(command)} --once >/dev/null")
        context.finish([], [f"the service was not started, as there is no {manager.NAME} user session here ({error})."])
    except StepError as error:
        context.finish([], [f"the service did not start: {error}. See `{manager.LOG_COMMAND}`."])
    say(f"Started. Watch it with `cleanupd status` or `{manager.LOG_COMMAND}`.", bold=True, hang=0)
    say(manager.REMINDER, hang=0)


@service.command()
def uninstall() -> None:
    """Stop and remove the service. The config, ledger and trash stay."""
    from cleanupd.service.definition import check_definition_is_ours
    from cleanupd.service.environment import env_file_path
    from cleanupd.service.manager import current_manager

    manager = current_manager()
    path = manager.definition_path()
    if not path.exists():
        say("The service is not installed.")
        return
    check_definition_is_ours(path)
    try:
        manager.stop()
    except StepError as error:
        complain("warning", f"{manager.NAME} could not stop it ({error}). If a daemon is running, stop it yourself.")
        path.unlink(missing_ok=True)
    say(f"Removed {path}")
    say(f"The config, the ledger, the trash and {env_file_path()} stay.", hang=2)

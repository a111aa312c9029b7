"""Starts the `cleanupd` command."""

import gc
import sys


def run() -> None:
    # Imported objects live until the exit, so collecting garbage during the imports only slows each command.
    gc.disable()
    if "hook" in sys.argv:  # it runs before each command of an agent, so it cannot wait for click
        from cleanupd.agents import hook

        if (config := hook.config_of_hook_call(sys.argv[1:])) is not None:
            hook.run(config)
    from cleanupd.cli.main import main

    gc.freeze()
    gc.set_threshold(50_000)  # each command imports more, so keep collections rare
    gc.enable()
    main(prog_name="cleanupd")


if __name__ == "__main__":
    run()

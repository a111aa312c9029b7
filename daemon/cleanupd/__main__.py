"""Starts the `cleanupd` command."""

import gc


def run() -> None:
    # Imported objects live until the exit, so collecting garbage during the imports only slows each command.
    gc.disable()
    from cleanupd.cli.main import main

    gc.freeze()
    gc.set_threshold(50_000)  # each command imports more, so keep collections rare
    gc.enable()
    main(prog_name="cleanupd")


if __name__ == "__main__":
    run()

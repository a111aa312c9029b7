"""Where the `cleanupd` process starts."""

import gc


def run() -> None:
    # What these imports make lasts until the exit, so looking through it for garbage only slows each command.
    gc.disable()
    from cleanupd.cli.main import main

    gc.freeze()
    gc.set_threshold(50_000)  # the imports of a command make many more such objects
    gc.enable()
    main(prog_name="cleanupd")


if __name__ == "__main__":
    run()

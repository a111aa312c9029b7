"""Tuning for a process that makes one sweep and exits. As a library, cleanupd does none of this."""

import atexit
import gc
import sys
from functools import cache


@cache
def tune_for_one_run() -> None:
    # Importing the libraries makes many objects and no garbage, and the exit need not look through them either.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # httpx does without its own command line if that cannot be imported. It would load rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

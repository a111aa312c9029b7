"""Tunes Python for a process that runs one command and exits. As a library, cleanupd does none of this."""

import atexit
import gc
import sys
from functools import cache


@cache
def tune_for_one_run() -> None:
    # Imports make many objects and no garbage, so collect rarely, and skip the collection at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Block httpx's optional command line, which would import rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

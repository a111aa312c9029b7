"""Running cleanupd under file permissions, which root ignores."""

import os
import shutil
import subprocess

import pytest

from tests.support.box import CLEANUPD


def as_a_user(*args):
    """Root without these is bound by modes and owners."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner,-chown"]
    if os.geteuid() or not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("it takes root to make another user's file")
    shell = subprocess.Popen([*prefix, "sleep", "60"])
    try:
        return subprocess.run([*prefix, *CLEANUPD, *map(str, args)], capture_output=True, text=True)
    finally:
        shell.kill(), shell.wait()


def run_obeying_modes(*args):
    prefix = []
    if os.geteuid() == 0:
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("root ignores file modes, and setpriv cannot change that here")
    return subprocess.run([*prefix, *CLEANUPD, *map(str, args)], capture_output=True, text=True)

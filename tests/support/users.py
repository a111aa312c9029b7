"""Running cleanupd under file permissions, which root ignores."""

import os
import shutil
import subprocess

import pytest

from tests.support.box import CLEANUPD


def run_obeying_modes(*args):
    prefix = []
    if os.geteuid() == 0:
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("root ignores file modes, and setpriv cannot change that here")
    return subprocess.run([*prefix, *CLEANUPD, *map(str, args)], capture_output=True, text=True)

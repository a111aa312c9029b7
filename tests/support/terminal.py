"""Runs cleanupd on a pseudo-terminal."""

import os
import pty
import subprocess
import termios

from tests.support.box import CLEANUPD


def open_terminal(*args, columns=80, **variables):
    """The process, and the descriptor from which its screen is read."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, columns))
    env = os.environ | {"TERM": "xterm"} | variables
    process = subprocess.Popen([*CLEANUPD, *map(str, args)], stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    return process, ours


def read_terminal(descriptor, until=None):
    seen = b""
    try:
        while not (until and until.encode() in seen):
            seen += os.read(descriptor, 65536)
    except OSError:  # the other side has closed
        os.close(descriptor)
    return seen.decode().replace("\r\n", "\n")


def on_terminal(*args, typed="", **options):
    process, descriptor = open_terminal(*args, **options)
    os.write(descriptor, typed.encode())
    screen = read_terminal(descriptor)
    process.wait()
    return screen

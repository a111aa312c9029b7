"""Tells systemd the daemon's state, by the sd_notify protocol. Outside systemd, nothing is sent."""

import contextlib
import os
import socket

# These are meant for the daemon alone, which keeps them from its children.
VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        address = "\0" + address[1:] if address.startswith("@") else address  # "@" marks an abstract socket
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, address)


def watchdog_interval() -> float | None:
    """Returns the seconds between watchdog pings, which is half of what systemd allows, or None for no watchdog."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 2e6 if microseconds.isdecimal() and int(microseconds) else None

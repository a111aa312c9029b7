"""The resident process, and its life under systemd or launchd."""

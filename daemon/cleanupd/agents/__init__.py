"""Works with coding agents' tools: answers their hook, and installs it. Start at `hook.py`."""

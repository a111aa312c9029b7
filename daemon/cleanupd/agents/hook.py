"""Runs `cleanupd hook`, which an agent's tool calls before every shell command. It must be quick, and never block.

Exit status 2 would stop the agent's command, so the work is done in a child process. The parent only passes on what
the child says, and exits 0 in time, whether the child succeeds, hangs or crashes. This module imports as little as it
can, since most commands are harmless and need nothing more.
"""

import json
import marshal
import os
import select
import sys
import time

from cleanupd.agents.verbs import is_suspect

PROBE_EVENT = "cleanupd-doctor"

_SECONDS_TO_COPY = 2.5  # files that are not copied by then are left out of the snapshot
_SECONDS_TO_EXIT = 4.0
_MAX_EVENT_BYTES = 16 << 20
_SIGKILL = 9


def config_of_hook_call(arguments: list[str]) -> str | None:
    """Returns the value of `--config`, or "" without one, if the arguments call `hook`. Otherwise returns None."""
    config, names = "", []
    words = iter(arguments)
    for word in words:
        if word == "--config" or word.startswith("--config="):
            config = word.partition("=")[2] or next(words, "")
        elif word in ("-h", "--help", "--version"):
            return None
        elif not word.startswith("-"):
            names.append(word)
    return config if names[:1] == ["hook"] else None


def run(config: str) -> None:
    """Answers the event on stdin, and ends the process with status 0."""
    started = time.monotonic()
    try:
        reader, writer = os.pipe()
        child = os.fork()
        if child:
            os.close(writer)
            output, warnings = _wait_for_answer(child, reader, started + _SECONDS_TO_EXIT)
            _write(1, output)
            _write(2, "".join(f"cleanupd: {warning}\n" for warning in warnings))
        else:
            null = os.open(os.devnull, os.O_WRONLY)
            for stream in (1, 2):  # the agent's tool waits until nobody has these open
                os.dup2(null, stream)
            with open(writer, "wb") as pipe:
                marshal.dump(_answer(config, started + _SECONDS_TO_COPY), pipe)
    finally:
        os._exit(0)


def _wait_for_answer(child: int, reader: int, deadline: float) -> tuple[str, list[str]]:
    answer = b""
    while select.select([reader], [], [], max(deadline - time.monotonic(), 0))[0]:
        if not (chunk := os.read(reader, 1 << 16)):
            return marshal.loads(answer) if answer else ("", ["the hook crashed, and may have taken no snapshot."])
        answer += chunk
    os.kill(child, _SIGKILL)
    return "", [f"the hook gave up after {_SECONDS_TO_EXIT:g} s, and may have taken no snapshot."]


def _write(stream: int, text: str) -> None:
    if text:
        os.write(stream, text.encode(errors="backslashreplace"))


def _answer(config: str, deadline: float) -> tuple[str, list[str]]:
    """Returns the text for stdout, and the warnings."""
    try:
        event = json.loads(sys.stdin.buffer.read(_MAX_EVENT_BYTES))
    except (ValueError, RecursionError, OSError, AttributeError):
        event = None
    if not isinstance(event, dict):
        return "", ["the hook expects one event on stdin, as a JSON object of at most 16 MiB."]
    name = event.get("hook_event_name")
    tool_input = event.get("tool_input")
    command = tool_input.get("command") if isinstance(tool_input, dict) else None
    if isinstance(command, list):
        import shlex

        command = shlex.join(map(str, command))
    cwd = event["cwd"] if isinstance(event.get("cwd"), str) else "."

    if name == "PreToolUse" and isinstance(command, str):
        if not is_suspect(command):
            return "", []
        from cleanupd.agents.shell import places_at_risk

        workdir = tool_input.get("workdir") if isinstance(tool_input, dict) else None
        if not (risks := places_at_risk(command, os.path.join(cwd, workdir if isinstance(workdir, str) else ""))):
            return "", []
        from cleanupd.agents.snapshots import snapshot_checkouts_at_risk

        return "", snapshot_checkouts_at_risk(risks, config, deadline)
    if name == "SessionStart":
        from cleanupd.agents.lessons import hand_over_lessons

        return hand_over_lessons(cwd, config)
    if name == PROBE_EVENT:
        from cleanupd.agents import lessons, shell, snapshots  # noqa: F401

        return PROBE_EVENT if shell.places_at_risk("git reset --hard", cwd) else "", []
    return "", []

"""What is worth remembering between sweeps, though losing it costs only time."""

import json
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

T = TypeVar("T")


def upcoming_key(repo: object) -> str:
    return f"upcoming {repo}"


@dataclass
class Memos:
    stored: dict[str, str] = field(default_factory=dict)  # as JSON
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)

    def get(self, key: str, kind: type[T]) -> T | None:
        self.read.add(key)
        try:
            return msgspec.convert(json.loads(self.stored[key]), kind, str_keys=True)
        except (KeyError, ValueError):
            return None

    def put(self, key: str, value: object) -> None:
        text = json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
        if self.stored.get(key) != text:
            self.stored[key] = text
            self.written.add(key)

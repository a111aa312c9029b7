"""Recognises the worktrees, locks and stray files of coding agents' tools, and reads the tools' session records.

None of the formats is documented, so a record that cannot be understood is never an error, and none is ever written.
"""

import json
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Worktree
from cleanupd.paths import fold, follow_symlinks, real_path
from cleanupd.system.disk import is_gone, parents_of, read_first_bytes

# Sandboxes create these as empty files, to use as mount points.
_PLACEHOLDERS = frozenset(
    {".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".ripgreprc", ".idea", ".vscode"}
    | {".gitconfig", ".gitmodules", "HEAD", "config", "hooks", "objects", "refs"}
    | {".mcp.json", ".codex", ".claude/agents", ".claude/commands", ".claude/settings.json"}
    | {".claude/skills", ".claude/hooks", ".claude/workflows", ".claude/output-styles", ".claude/routines"}
    | {".claude/launch.json", ".claude/loop.md", ".claude/.mcp.json"}
)
_LOCK_REASON = re.compile(r"claude (?:agent|session) .+ \(pid ([0-9]{1,9})(?: start [^)]*)?\)|hermes pid=([0-9]{1,9})")
_BRANCH_PREFIXES = ("worktree-", "claude/", "vk/")
_BRANCH_TOOLS = {"claude/": "claude-code", "vk/": "vibe-kanban"}
_PRIVATE_PARENT_ROOTS = ((".codex", "worktrees"), ("vibe-kanban", "worktrees"))

# Where each tool puts its worktrees.
_PATTERNS_IN_REPO = {
    ".claude/worktrees/*": "claude-code",
    ".gemini/worktrees/*": "gemini",
    ".kilo/worktrees/*": "kilo",
    ".worktrees/hermes-*": "hermes",
}
_TOOL_DIRECTORIES = (  # the usual parent, the part of the path that identifies the tool, and the tool
    ("~", ".claude-worktrees", "claude-code"),
    ("~", ".codex/worktrees", "codex"),
    ("~", ".cursor/worktrees", "cursor"),
    ("~", "conductor/workspaces", "conductor"),
    ("~/.local/share", "opencode/worktree", "opencode"),
    ("/var/tmp", "vibe-kanban/worktrees", "vibe-kanban"),
)
_PATTERNS_OUTSIDE_REPO = {f"{place}/*/*": tool for _, place, tool in _TOOL_DIRECTORIES}

KEEP_FILE = ".worktree-keep"
# Where the tools look for a user's own skills, commands and hooks, which are often links into a checkout.
EXTENSION_DIRECTORIES = tuple(
    f"{home}/{name}"
    for home in ("~/.claude", "$CLAUDE_CONFIG_DIR", "~/.codex", "$CODEX_HOME", "~/.agents", "~/.cursor", "~/.gemini")
    for name in ("skills", "commands", "prompts", "agents", "hooks")
)

T = TypeVar("T")

_MAX_RECORD_BYTES = 64 << 20
_SQLITE_TIMEOUT = 0.2
_READ_ERRORS = (OSError, ValueError, RecursionError, sqlite3.Error)
_MAX_TIME_IN_SECONDS = 1e11  # a later time is in milliseconds


def guess_agent_tool(worktree: Path, branch: str | None) -> str | None:
    """Guesses which tool made a worktree, from its path or its branch name."""
    for pattern, tool in (_PATTERNS_IN_REPO | _PATTERNS_OUTSIDE_REPO).items():
        if worktree.match(pattern):
            return tool
    for prefix, tool in _BRANCH_TOOLS.items():
        if branch and branch.startswith(prefix):
            return tool
    return "vscode" if worktree.match("?*.worktrees/*") else None


def usual_worktree_directories(repos: Iterable[Path]) -> list[tuple[Path, int]]:
    """Lists where tools put worktrees, as (directory, depth of the worktrees in it). The caller must expand `~`."""
    subdirs = {os.path.dirname(pattern) for pattern in _PATTERNS_IN_REPO}
    places = [place for repo in repos for place in (*(repo / subdir for subdir in subdirs), Path(f"{repo}.worktrees"))]
    return [*((place, 1) for place in places), *((Path(parent, place), 2) for parent, place, _ in _TOOL_DIRECTORIES)]


def is_stray(path: str, is_empty_file: bool) -> bool:
    """Tells whether an untracked file is a tool's leftover, not work. `path` is relative to the worktree."""
    return f"/{path}".endswith(("/.DS_Store", "/.claude/settings.local.json")) or (
        is_empty_file and path in _PLACEHOLDERS
    )


def pid_of_lock(reason: str) -> int | None:
    """Returns the pid in the reason of a worktree lock, or None if no known tool wrote the reason."""
    match = _LOCK_REASON.fullmatch(reason.strip())
    return int(match[1] or match[2]) if match else None


def is_agent_branch(name: str) -> bool:
    return name.startswith(_BRANCH_PREFIXES)


def has_private_parent(worktree: Path) -> bool:
    """Tells whether a tool made the parent directory just for this worktree, as in `~/.codex/worktrees/ID/app`."""
    return worktree.parts[-4:-2] in _PRIVATE_PARENT_ROOTS


def last_transcript_time(worktree: Path) -> float:
    """Returns when Claude Code last wrote to a transcript for this worktree, or 0. No transcript is opened."""
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    folder = Path(home, "projects", re.sub(r"[^A-Za-z0-9]", "-", str(worktree)))
    with suppress(OSError):
        return max((os.lstat(file).st_mtime for file in folder.glob("*.jsonl")), default=0)
    return 0


class _CodexOwner(Struct):
    version: int
    thread: str = field(name="ownerThreadId")


class _CodexState(Struct):
    pinned: frozenset[str] = field(name="pinned-thread-ids", default=frozenset())


class _CodexThread(Struct, array_like=True):
    id: str
    cwd: str | None
    updated_at: float | None
    archived: int | None


class _ClaudeWorktree(Struct, rename="camel"):
    path: str
    leased_by: Any = None


class _ClaudePool(Struct, rename="camel"):
    schema_version: int
    worktrees: dict[str, _ClaudeWorktree]


class _CodexRecords(Struct, frozen=True):
    """Holds the threads that are recorded in one Codex home directory."""

    pinned: frozenset[str]
    by_id: dict[str, _CodexThread]
    by_directory: dict[str, list[_CodexThread]]
    is_unreadable: bool


class AgentRecords:
    """Finds the Codex and Claude sessions of worktrees. Each app's records are read at most once, on first use."""

    def __init__(self) -> None:
        self._read_codex = cache(_read_codex)
        self._codex_home = Path(real_path(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")))

    def add_to(self, candidate: Candidate, tree: Path) -> Candidate:
        """Adds any request to keep the worktree, and its session and last update. `tree` is where its files are now."""
        worktree = candidate.worktree
        assert worktree
        claim, session, updated = self._ask_codex(worktree)
        if os.path.lexists(tree / KEEP_FILE):
            claim = f"it has a {KEEP_FILE} file"
        session = session or self._ask_claude(worktree)
        return candidate.with_listed(
            claim=claim, agent_session=session, last_active=max(candidate.last_active, updated)
        )

    def _ask_codex(self, worktree: Worktree) -> tuple[str | None, str | None, float]:
        """Returns Codex's claim on a worktree, a description of its open thread, and that thread's last update."""
        owner_file = worktree.admin / "codex-thread.json"
        has_owner = os.path.lexists(owner_file)
        owner = _owner_thread(owner_file) if has_owner else None
        home = self._codex_home
        if has_owner and worktree.path.match("worktrees/*/*") and _thread_databases(worktree.path.parents[2]):
            home = worktree.path.parents[2]  # the service may not have the user's CODEX_HOME
        codex = self._read_codex(home)

        threads = list(codex.by_directory.get(fold(str(worktree.path)), ()))
        if owner in codex.by_id:
            threads.append(codex.by_id[owner])
        is_pinned = not codex.pinned.isdisjoint([owner, *(thread.id for thread in threads)])
        claim = "its Codex thread is pinned" if is_pinned else None
        if times := [thread.updated_at or 0 for thread in threads if not thread.archived]:
            newest = max(time / 1000 if time > _MAX_TIME_IN_SECONDS else time for time in times)
            return claim, "a Codex thread that is not archived", newest
        codex_made_it = has_owner or worktree.path.parent.parent == home / "worktrees"
        if (has_owner and owner not in codex.by_id) or (codex_made_it and codex.is_unreadable):
            return claim, "what may be a Codex thread, whose record cannot be read", 0
        return claim, None, 0

    def _ask_claude(self, worktree: Worktree) -> str | None:
        if self._claude_leases is None:
            claude_made_it = guess_agent_tool(worktree.path, worktree.branch) == "claude-code"
            return "what may be a Claude session, whose record cannot be read" if claude_made_it else None
        return "a session of Claude's desktop app" if fold(str(worktree.path)) in self._claude_leases else None

    @cached_property
    def _claude_leases(self) -> set[str] | None:
        """Returns the folded paths that the desktop app has leased to sessions, or None if its record is unreadable."""
        homes = (os.environ.get("XDG_CONFIG_HOME") or "~/.config", "~/Library/Application Support")
        leased = set()
        for file in (Path(os.path.expanduser(home), "Claude/git-worktrees.json") for home in homes):
            if is_gone(file):
                continue
            try:
                pool = _read_json(file, _ClaudePool)
                leased |= {fold(real_path(it.path)) for it in pool.worktrees.values() if it.leased_by}
            except _READ_ERRORS:
                return None
            if pool.schema_version != 2:
                return None
        return leased


def _owner_thread(file: Path) -> str | None:
    with suppress(*_READ_ERRORS):
        owner = _read_json(file, _CodexOwner)
        return owner.thread if owner.version == 1 else None
    return None


def _read_codex(home: Path) -> _CodexRecords:
    pinned = frozenset[str]()
    by_id = {}
    by_directory = defaultdict(list)
    is_unreadable = False
    resolve = cache(follow_symlinks)
    try:
        if not is_gone(state := home / ".codex-global-state.json"):
            pinned = _read_json(state, _CodexState).pinned
    except _READ_ERRORS:
        is_unreadable = True
    try:
        for thread in _read_threads(home):
            by_id[thread.id] = thread
            # A thread may have been started in a directory below the top of its worktree.
            for folder in parents_of([f"{fold(resolve(thread.cwd))}/"] if thread.cwd else []):
                by_directory[folder].append(thread)
    except _READ_ERRORS:
        is_unreadable = True
    return _CodexRecords(pinned, by_id, by_directory, is_unreadable)


def _thread_databases(home: Path) -> list[Path]:
    """Lists Codex's databases, the newest version last."""
    with suppress(OSError):
        names = filter(None, map(re.compile(r"state_([0-9]{1,9})\.sqlite").fullmatch, os.listdir(home)))
        return [home / name[0] for name in sorted(names, key=lambda name: int(name[1]))]
    return []


def _read_threads(home: Path) -> list[_CodexThread]:
    databases = _thread_databases(home)
    if not databases:
        return []
    file = databases[-1]
    # Even a reader creates or changes the side files of a database in WAL mode, unless it is opened in these ways.
    is_closed_wal = read_first_bytes(file, 19)[18:] == b"\2" and not os.path.exists(f"{file}-wal")
    address = f"{file.as_uri()}?{'immutable=1' if is_closed_wal else 'mode=ro&readonly_shm=1'}"
    with closing(sqlite3.connect(address, _SQLITE_TIMEOUT, uri=True)) as database:
        rows = database.execute("SELECT id, cwd, updated_at, archived FROM threads").fetchall()
    return msgspec.convert(rows, list[_CodexThread])


def _read_json(file: Path, shape: type[T]) -> T:
    return msgspec.convert(json.loads(read_first_bytes(file, _MAX_RECORD_BYTES)), shape)

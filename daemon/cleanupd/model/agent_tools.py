"""What coding agents' tools leave in and around a worktree."""

import re
from pathlib import Path

# Sandboxes make these, empty, to mount something over them.
_PLACEHOLDERS = frozenset(
    {".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".ripgreprc", ".idea", ".vscode"}
    | {".gitconfig", ".gitmodules", "HEAD", "config", "hooks", "objects", "refs"}
    | {".mcp.json", ".codex", ".claude/agents", ".claude/commands", ".claude/settings.json"}
)
_LOCK = re.compile(r"claude (?:agent|session) .+ \(pid ([0-9]{1,9})(?: start [^)]*)?\)|hermes pid=([0-9]{1,9})")
_BRANCH_PREFIXES = ("worktree-", "claude/", "vk/")
_OWN_PARENTS = ((".codex", "worktrees"), ("vibe-kanban", "worktrees"))


def is_stray(path: str, is_empty_file: bool) -> bool:
    """`path` is untracked, and relative to the top of the worktree."""
    return f"/{path}".endswith(("/.DS_Store", "/.claude/settings.local.json")) or (
        is_empty_file and path in _PLACEHOLDERS
    )


def pid_of_lock(reason: str) -> int | None:
    """None unless a known tool wrote it."""
    match = _LOCK.fullmatch(reason.strip())
    return int(match[1] or match[2]) if match else None


def is_tools_branch(name: str) -> bool:
    return name.startswith(_BRANCH_PREFIXES)


def has_parent_of_its_own(worktree: Path) -> bool:
    """As in `~/.codex/worktrees/ID/app`."""
    return worktree.parts[-4:-2] in _OWN_PARENTS

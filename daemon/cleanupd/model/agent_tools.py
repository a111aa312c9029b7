"""What coding agents' tools leave in and around a worktree."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# Sandboxes make these, empty, to mount something over them.
_PLACEHOLDERS = frozenset(
    {".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".ripgreprc", ".idea", ".vscode"}
    | {".gitconfig", ".gitmodules", "HEAD", "config", "hooks", "objects", "refs"}
    | {".mcp.json", ".codex", ".claude/agents", ".claude/commands", ".claude/settings.json"}
    | {".claude/skills", ".claude/hooks", ".claude/workflows", ".claude/output-styles", ".claude/routines"}
    | {".claude/launch.json", ".claude/loop.md", ".claude/.mcp.json"}
)
_LOCK = re.compile(r"claude (?:agent|session) .+ \(pid ([0-9]{1,9})(?: start [^)]*)?\)|hermes pid=([0-9]{1,9})")
_BRANCH_PREFIXES = ("worktree-", "claude/", "vk/")
_BRANCH_TOOLS = {"claude/": "claude-code", "vk/": "vibe-kanban"}
_OWN_PARENTS = ((".codex", "worktrees"), ("vibe-kanban", "worktrees"))

# Where each tool puts its worktrees: in a repo, beside one, or in a place of its own.
_IN_A_REPO = {
    ".claude/worktrees/*": "claude-code",
    ".gemini/worktrees/*": "gemini",
    ".kilo/worktrees/*": "kilo",
    ".worktrees/hermes-*": "hermes",
}
_ELSEWHERE = (  # the usual parent, the part of the path that tells the tool, and the tool
    ("~", ".claude-worktrees", "claude-code"),
    ("~", ".codex/worktrees", "codex"),
    ("~", ".cursor/worktrees", "cursor"),
    ("~", "conductor/workspaces", "conductor"),
    ("~/.local/share", "opencode/worktree", "opencode"),
    ("/var/tmp", "vibe-kanban/worktrees", "vibe-kanban"),
)
KEEP_FILE = ".worktree-keep"
# Where the tools look for a user's own skills, commands and hooks, which are often links into a checkout.
EXTENSION_DIRECTORIES = tuple(
    f"{home}/{name}"
    for home in ("~/.claude", "$CLAUDE_CONFIG_DIR", "~/.codex", "$CODEX_HOME", "~/.agents", "~/.cursor", "~/.gemini")
    for name in ("skills", "commands", "prompts", "agents", "hooks")
)

_IN_ITS_OWN_PLACE = {f"{place}/*/*": tool for _, place, tool in _ELSEWHERE}


def tool_of(worktree: Path, branch: str | None) -> str | None:
    """The one that made it, as far as its place or its branch tells."""
    for pattern, tool in (_IN_A_REPO | _IN_ITS_OWN_PLACE).items():
        if worktree.match(pattern):
            return tool
    for prefix, tool in _BRANCH_TOOLS.items():
        if branch and branch.startswith(prefix):
            return tool
    return "vscode" if worktree.match("?*.worktrees/*") else None


def usual_places(repos: Iterable[Path]) -> list[tuple[Path, int]]:
    """Each with how deep in it the worktrees lie. A `~` is left to the caller."""
    near = {os.path.dirname(pattern) for pattern in _IN_A_REPO}
    places = [place for repo in repos for place in (*(repo / it for it in near), Path(f"{repo}.worktrees"))]
    return [*((place, 1) for place in places), *((Path(parent, place), 2) for parent, place, _ in _ELSEWHERE)]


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

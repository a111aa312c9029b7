"""Lists the commands that destroy work, and makes a first, quick check of a shell command against that list."""

import re

# For each of git's commands, the arguments that make it discard changes. None means that it always may.
DISCARDING = {
    "reset": r"--(h|me|k).*",
    "clean": None,
    "restore": None,
    "checkout": r"--|-[^-]*[fpm].*|--(f|ou|th|pa|m|con).*",  # and also any path
    "switch": r"-[^-]*[fm].*|--(f|di|m).*",
    "stash": r"drop|clear",  # as in `git stash && git stash drop`
    "apply": r"-[^-]*R.*|--rev.*",
    "read-tree": r"--reset",
    "worktree": r"remove",
    "submodule": r"deinit|-f|--force",
    **dict.fromkeys(("rm", "checkout-index"), r"-[^-]*f.*|--f.*"),
    **dict.fromkeys(("merge", "rebase", "cherry-pick", "revert", "am"), r"--abort|--skip"),
}
# The same for other programs, which delete the directories that they are given.
DELETING = {"rm": r"-[^-]*[rR].*|--r.*", "find": r"-delete", "rimraf": None, "trash": None, "trash-put": None}


def is_suspect(command: str) -> bool:
    """Tells whether a command has the words of a destructive one, and so is worth the time that `shell.py` takes."""
    unquoted = command.replace("\\\n", "").translate(dict.fromkeys(b"'\"\\"))
    words = set(re.findall(r"[\w-]+|[$`]", unquoted))
    is_dynamic = bool(words & {"$", "`"})
    may_run_git = is_dynamic or "git" in words
    for table in (DELETING, DISCARDING) if may_run_git else (DELETING,):
        for verb in words & table.keys():
            pattern = table[verb]
            if is_dynamic or verb == "checkout" or not pattern or any(re.fullmatch(pattern, it) for it in words):
                return True
    return False

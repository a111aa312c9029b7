"""Reads a shell command, without running it, to find the places where it could destroy uncommitted work.

It errs towards finding too much. A destructive program counts wherever it stands in a command, which covers `sudo`,
`xargs` and `find -exec`. Any directory that an earlier `cd` named may be the working directory. A word that only
running the command could reveal, such as `$(...)`, may be any worktree of the repo.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Literal, NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Word = str | None  # None if its value is unknown

_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish", "eval", "foreach"})
_DELETE_DIRECTORIES = frozenset({"rimraf", "trash", "trash-put"})
_GIT_OPTIONS_WITH_VALUE = frozenset({"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"})
# For each of git's commands, the arguments that make it discard changes. None means that it always may.
_DISCARDING = {
    "reset": r"--(h|me|k).*",
    "clean": None,
    "restore": None,
    "checkout": r"--|-[^-]*[fpm].*|--(f|ou|th|pa|m|con).*",
    "switch": r"-[^-]*[fm].*|--(f|di|m).*",
    "rm": r"-[^-]*f.*|--f.*",
    "checkout-index": r"-[^-]*f.*|--f.*",
    "read-tree": r"--reset",
    "submodule": r"deinit",
    **dict.fromkeys(("merge", "rebase", "cherry-pick", "revert", "am"), r"--abort"),
}
_MAX_DIRECTORIES = 16
_MAX_MATCHES = 1000
_MAX_DEPTH = 5
_MAX_SCRIPT_LENGTH = 200_000


class Risk(NamedTuple):
    """Names a path, and says how far from it work is at risk."""

    path: str
    reach: Literal["checkout", "below", "repo"]  # its own checkout; also the checkouts below it; all of its repo's


def places_at_risk(script: str, cwd: str) -> list[Risk]:
    reader = _ScriptReader(os.path.abspath(cwd))
    return list(dict.fromkeys(reader.read(script, depth=0)))


class _ScriptReader:
    """Follows the directories and variables of a script from command to command."""

    def __init__(self, cwd: str) -> None:
        self._parser = Parser(Language(tree_sitter_bash.language()))
        self._directories = [cwd]  # the latest first
        self._is_lost = False  # a `cd` went to an unknown place
        self._variables: dict[str, Word] = {"HOME": os.path.expanduser("~")}

    def read(self, script: str, depth: int) -> Iterator[Risk]:
        if depth > _MAX_DEPTH or len(script) > _MAX_SCRIPT_LENGTH:
            yield from self._risks(None, "repo")
            return
        root = self._parser.parse(script.encode(errors="replace")).root_node
        pending = [root]
        while pending:
            node = pending.pop()
            pending += reversed(node.named_children)
            if node.type == "command":
                yield from self._read_command(node, depth)
            elif node.type in ("variable_assignment", "for_statement"):
                self._assign(node)
        if root.has_error:  # the parser may have skipped a command
            yield from self._risks(None, "repo")

    def _assign(self, node: Node) -> None:
        name = _text(node.child_by_field_name("name") or node.child_by_field_name("variable"))
        value = node.child_by_field_name("value")
        is_certain = node.type == "variable_assignment" and name not in self._variables
        self._variables[name] = self._word(value) if is_certain and value else None

    def _read_command(self, node: Node, depth: int) -> Iterator[Risk]:
        name = node.child_by_field_name("name")
        parts = [*(name.named_children if name else ()), *node.children_by_field_name("argument")]
        if node.parent and node.parent.type == "redirected_statement":  # the parser puts words after `>FILE` there
            redirects = node.parent.children_by_field_name("redirect")
            parts += [word for redirect in redirects for word in redirect.children_by_field_name("destination")[1:]]
        words = [self._word(part) for part in parts]
        programs = [os.path.basename(word or "") for word in words]
        for position, program in enumerate(programs):
            arguments = words[position + 1 :]
            if "xargs" in programs[:position] or "parallel" in programs[:position] or "{}" in arguments:
                arguments = [*arguments, None]
            if program in ("cd", "pushd") and set(programs[:position]) <= {"builtin", "command"}:
                self._enter(next(iter(_operands(arguments)), "~"))
            elif program == "git" or (position == 0 and words[0] is None):
                yield from self._read_git(arguments)
            elif program in _SHELLS:
                for script in (*parts[position + 1 :], *_here_documents(node)):
                    yield from self.read(self._word(script) or _text(script).strip("'\""), depth + 1)
            elif _deletes_directories(program, arguments):
                yield from (risk for path in _operands(arguments) for risk in self._risks(path, "below"))

    def _read_git(self, arguments: Sequence[Word]) -> Iterator[Risk]:
        place = self._variables.get("GIT_WORK_TREE", ".")
        rest = iter(arguments)
        command = None
        for word in rest:
            if word is None or not word.startswith("-"):
                command = word
                break
            option, equals, attached = word.partition("=")
            value = attached if equals or option not in _GIT_OPTIONS_WITH_VALUE else next(rest, None)
            if option in ("-C", "--work-tree"):
                place = None if place is None or value is None else os.path.join(place, os.path.expanduser(value))
        words = list(rest)

        if command == "worktree" and words[:1] == ["remove"]:
            for name in _operands(words[1:]):
                # Git also takes just the end of a worktree's path.
                paths = self._paths(os.path.join(place, name)) if place and name else []
                yield from (Risk(path, "below") for path in paths if os.path.exists(path))
                if self._is_lost or not any(os.path.exists(f"{path}/.git") for path in paths):
                    yield from self._risks(place, "repo")
        elif command in _DISCARDING and self._discards(command, words, place):
            flags = "".join(word for word in words if word and word.startswith("-"))
            takes_nested_repos = command == "clean" and flags.count("f") > 1
            yield from self._risks(place, "below" if takes_nested_repos else "checkout")

    def _discards(self, command: str, words: Sequence[Word], place: Word) -> bool:
        pattern = _DISCARDING[command]
        if pattern is None or any(word is None or re.fullmatch(pattern, word) for word in words):
            return True
        if command != "checkout" or {"-b", "-B"} & set(words):
            return False
        # `git checkout NAME` discards changes if NAME is a path, and not a branch.
        names = [name for name in _operands(words) if name]
        if len(names) > 1 or place is None or any(re.search(r"^:|[*?\[]", name) for name in names):
            return True
        return any(os.path.lexists(path) for name in names for path in self._paths(os.path.join(place, name)))

    def _enter(self, directory: Word) -> None:
        if directory is None:
            self._is_lost = True
        else:
            self._directories = list(dict.fromkeys((*self._paths(directory), *self._directories)))
            self._is_lost |= len(self._directories) > _MAX_DIRECTORIES
            del self._directories[_MAX_DIRECTORIES - 1 : -1]

    def _risks(self, path: Word, reach: Literal["checkout", "below", "repo"]) -> Iterator[Risk]:
        if path is not None:
            yield from (Risk(found, reach) for found in self._paths(path) if os.path.lexists(found))
        if path is None or (self._is_lost and not os.path.isabs(path)):
            yield from (Risk(directory, "repo") for directory in self._directories)

    def _paths(self, word: str) -> list[str]:
        """Returns all the paths that a word may mean."""
        patterns = list(islice(_expand_braces(word), _MAX_MATCHES)) if "\0" not in word else []
        paths = []
        for directory, pattern in product(self._directories, map(os.path.expanduser, patterns)):
            paths.append(os.path.join(directory, pattern))
            if glob.has_magic(pattern):
                matches = glob.iglob(os.path.join(glob.escape(directory), pattern), include_hidden=True)
                paths += islice(matches, _MAX_MATCHES)
        return list(dict.fromkeys(map(os.path.normpath, paths)))

    def _word(self, node: Node) -> Word:
        """Returns the text that the shell would make of a word, before it expands any glob."""
        text = _text(node)
        if node.type in ("word", "number", "raw_string"):
            try:
                return "".join(shlex.split(text))
            except ValueError:
                return None
        if node.type in ("string_content", "heredoc_body"):
            return re.sub(r'\\([\\"$`])', r"\1", text)
        if node.type in ("string", "concatenation"):
            pieces = [self._word(child) for child in node.named_children]
            is_known = None not in pieces and not (node.type == "string" and "\n" in text)  # it drops line ends
            return "".join(filter(None, pieces)) if is_known else None
        if variable := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text):
            return self._variables.get(variable[1] or variable[2])
        return None


def _expand_braces(word: str) -> Iterator[str]:
    """Yields the word itself, in case it was quoted, and what `{a,b}` makes of it. A range becomes a glob."""
    yield word
    if braces := re.search(r"\{([^{}]*)\}", word):
        for choice in braces[1].split(",") if "," in braces[1] else "*":
            yield from _expand_braces(word[: braces.start()] + choice + word[braces.end() :])


def _deletes_directories(program: str, arguments: Sequence[Word]) -> bool:
    if program == "rm":
        return any(re.fullmatch(r"-[^-]*[rR].*|--r.*", word or "") for word in arguments)
    return program in _DELETE_DIRECTORIES or (program == "find" and "-delete" in arguments)


def _operands(arguments: Sequence[Word]) -> list[Word]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*(word for word in arguments[:end] if word is None or not word.startswith("-")), *arguments[end + 1 :]]


def _here_documents(command: Node) -> list[Node]:
    redirects = command.parent.children_by_field_name("redirect") if command.parent else []
    return [part for redirect in redirects for part in redirect.named_children if part.type == "heredoc_body"]


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""

"""Reads a shell command, without running it, to find the places where it could destroy uncommitted work.

It errs towards finding too much. A destructive program counts wherever it stands in a command, which covers `sudo`,
`xargs` and `find -exec`. Any directory that an earlier `cd` named may be the working directory. A word that only
running the command could reveal, such as `$(...)`, may be any worktree of the repo, or any path that the script
has named so far.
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

from cleanupd.agents.verbs import DELETING, DISCARDING
from cleanupd.errors import ErrorBoundary

Word = str | None  # None if its value is unknown

_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish", "eval", "foreach"})
_PROGRAMS_TO_READ = {"git", "cd", "pushd", "env", *_SHELLS, *DELETING}
_GIT_OPTIONS_WITH_VALUE = frozenset({"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"})
_MAX_DIRECTORIES = 16
_MAX_MATCHES = 1000
_MAX_EARLIER_WORDS = 50
_MAX_DEPTH = 5
_MAX_SCRIPT_LENGTH = 200_000


class Risk(NamedTuple):
    """Names a path, and says how far from it work is at risk."""

    path: str
    reach: Literal["checkout", "below", "repo"]  # its own checkout; also the checkouts below it; all of its repo's


def places_at_risk(script: str, cwd: str) -> list[Risk]:
    with ErrorBoundary():
        return list(dict.fromkeys(_ScriptReader(os.path.abspath(cwd)).read(script, depth=0)))
    return [Risk(cwd, "repo")]  # a command that cannot be read may do anything


class _ScriptReader:
    """Follows the directories and variables of a script from command to command."""

    def __init__(self, cwd: str) -> None:
        self._parser = Parser(Language(tree_sitter_bash.language()))
        self._directories = [cwd]  # the latest first
        self._is_lost = False  # a `cd` went to an unknown place
        self._variables: dict[str, Word] = {"HOME": os.path.expanduser("~"), "PWD": "."}
        self._earlier_words: list[str] = []  # which a loop or a pipe may pass on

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
        self._earlier_words += filter(None, map(self._word, node.children_by_field_name("value")))
        is_certain = node.type == "variable_assignment" and name not in self._variables
        self._variables[name] = self._word(value) if is_certain and value else None

    def _read_command(self, node: Node, depth: int) -> Iterator[Risk]:
        name = node.child_by_field_name("name")
        parts = [*(name.named_children if name else ()), *node.children_by_field_name("argument")]
        redirects = _redirects_of(node)
        # The parser takes the words after `>FILE` for further files.
        parts += [word for redirect in redirects for word in redirect.children_by_field_name("destination")[1:]]
        words = [self._word(part) for part in parts]
        programs = [os.path.basename(word or "") for word in words]
        for position, program in enumerate(programs):
            is_unknown_program = position == 0 and words[0] is None
            if program not in _PROGRAMS_TO_READ and not is_unknown_program:
                continue
            arguments = words[position + 1 :]
            if {"xargs", "parallel"} & set(programs[:position]) or "{}" in arguments:
                arguments = [*arguments, None]
                self._earlier_words += filter(None, words[1:position])
            if program in ("cd", "pushd") or (program == "env" and arguments[:1] in (["-C"], ["--chdir"])):
                self._enter(next(iter(_operands(arguments)), "~"))
            elif program == "git" or is_unknown_program:
                yield from self._read_git(arguments)
            elif program in _SHELLS:
                here = [part for redirect in redirects if "here" in redirect.type for part in redirect.named_children]
                scripts = [self._word(it) or _text(it).strip("'\"") for it in (*parts[position + 1 :], *here)]
                is_piped = depth == 0 and node.parent and node.parent.type == "pipeline"
                for script in (*scripts, *(self._earlier_words[-_MAX_EARLIER_WORDS:] if is_piped else ())):
                    yield from self.read(script, depth + 1)
            elif program in DELETING and _has_argument(DELETING[program], arguments):
                paths = _operands(arguments)
                if program == "find" and (arguments[0] or "").startswith(("-", "(", "!")):
                    paths.append(".")
                yield from (risk for path in paths for risk in self._risks(path, "below"))
        self._earlier_words += filter(None, words[1:])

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

        if command is None or command not in DISCARDING or not self._discards(command, words, place):
            return
        if command == "worktree":
            for name in _operands(words[1:]) if words[0] == "remove" else ():
                yield from self._risks_of_removing(name, place)
        else:
            flags = "".join(word for word in words if word and word.startswith("-"))
            takes_nested_repos = command == "clean" and flags.count("f") > 1
            yield from self._risks(place, "below" if takes_nested_repos else "checkout")

    def _risks_of_removing(self, worktree: Word, place: Word) -> Iterator[Risk]:
        risks = list(self._risks(os.path.join(place, worktree) if place and worktree else None, "below"))
        yield from risks
        if not (worktree and any(os.path.exists(f"{risk.path}/.git") for risk in risks)):
            yield from self._risks(place, "repo")  # git also takes just the end of a worktree's path

    def _discards(self, command: str, words: Sequence[Word], place: Word) -> bool:
        if _has_argument(DISCARDING[command], words) or None in words:
            return True
        if command != "checkout" or {"-b", "-B"} & set(words):
            return False
        # `git checkout NAME` discards changes if NAME is a path, and not a branch.
        names = [name for name in _operands(words) if name]
        if len(names) > 1 or place is None or any(re.search(r"^:|[*?\[]", name) for name in names):
            return True
        return any(os.path.lexists(path) for name in names for path in self._paths(os.path.join(place, name)))

    def _enter(self, directory: Word) -> None:
        found = [path for path in self._paths(directory) if os.path.isdir(path)] if directory else []
        if directory is None or len(found) + len(self._directories) > _MAX_DIRECTORIES:
            self._is_lost = True
        else:
            self._directories = list(dict.fromkeys((*found, *self._directories)))

    def _risks(self, path: Word, reach: Literal["checkout", "below", "repo"]) -> Iterator[Risk]:
        if path is not None:
            yield from (Risk(found, reach) for found in self._paths(path) if os.path.lexists(found))
        if path is None or (self._is_lost and not os.path.isabs(path)):
            yield from (Risk(directory, "repo") for directory in self._directories)
            named = (found for word in self._earlier_words[-_MAX_EARLIER_WORDS:] for found in self._paths(word))
            yield from (Risk(found, reach) for found in named if os.path.isdir(found))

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
            value = self._variables.get(variable[1] or variable[2])
            is_several_words = value and value.split() != [value] and node.parent and node.parent.type != "string"
            return None if is_several_words else value
        return None


def _expand_braces(word: str) -> Iterator[str]:
    """Yields the word itself, in case it was quoted, and what `{a,b}` makes of it. A range becomes a glob."""
    yield word
    if braces := re.search(r"\{([^{}]*)\}", word):
        for choice in braces[1].split(",") if "," in braces[1] else "*":
            yield from _expand_braces(word[: braces.start()] + choice + word[braces.end() :])


def _has_argument(pattern: str | None, arguments: Sequence[Word]) -> bool:
    return pattern is None or any(word and re.fullmatch(pattern, word) for word in arguments)


def _operands(arguments: Sequence[Word]) -> list[Word]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*(word for word in arguments[:end] if word is None or not word.startswith("-")), *arguments[end + 1 :]]


def _redirects_of(command: Node) -> list[Node]:
    """Returns a command's redirects. The parser hangs those of the last command in a list on the whole list."""
    redirects = command.children_by_field_name("redirect")
    outer = command.parent
    while outer and outer.type in ("list", "pipeline") and outer.end_byte == command.end_byte:
        outer = outer.parent
    return redirects + (outer.children_by_field_name("redirect") if outer else [])


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""

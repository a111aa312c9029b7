"""Tests `trash get`."""

import pytest

from tests.support.box import contents
from tests.support.terminal import on_terminal


@pytest.fixture
def parked(box, app):
    tree = app.worktree("a")
    box.sh(
        r"printf 'KEY=\xff\033[31m\r\n' > .env; echo edited > README; mkdir node_modules; echo x > node_modules/x;"
        "ln -s /etc out; mkfifo pipe",
        tree,
    )
    box.cli("park", tree)
    return tree


def test_get_prints_the_exact_bytes_before_and_after_compacting_and_changes_nothing(box, app, parked):
    expected = {".env": b"KEY=\xff\x1b[31m\r\n", "./README": b"edited\n", f"{parked}/lib/core.py": b"ANSWER = 42\n"}
    for _ in range(2):
        trash, log = contents(app.path / ".git/cleanupd"), box.json("log")
        assert {path: box.cli("trash", "get", "a", path).stdout_bytes for path in expected} == expected
        assert (contents(app.path / ".git/cleanupd"), box.json("log")) == (trash, log)
        box.cli("trash", "compact")
    assert on_terminal("trash", "get", "a", ".env") == "KEY=\\xff\\x1b[31m\n"


def test_unavailable_file_gets_a_one_line_error(box, app, parked):
    app.sh("git branch bare"), box.cli("discard", "bare"), box.cli("trash", "compact")
    for target, path, code, cause in [
        ("a", "../manifest.json", 2, "is not a file in"),
        ("a", "/etc/hostname", 2, "is not a file in"),
        ("a", "", 2, "an empty path"),
        ("a", "out/hostname", 1, "out is a symlink"),
        ("a", "lib", 1, "is a directory"),
        ("a", "pipe", 1, "not a regular file"),
        ("a", "node_modules/x", 1, "was in a cache"),
        ("a", ".env/x", 1, "had no file"),
        ("bare", "absent", 1, "has no files"),
        ("a", "README@12345678", 1, "had no file"),
        ("unknown", "README", 2, "trash list"),
    ]:
        result = box.cli("trash", "get", target, path, code=code)
        assert (result.stdout, cause in result.stderr, result.stderr.count("\n")) == ("", True, 1), result.stderr

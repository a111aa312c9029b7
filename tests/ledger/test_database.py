import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.box import CLEANUPD
from tests.support.users import run_obeying_modes


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def garbage(path):
    path.write_bytes(b"this is not a database " * 100)


def torn(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (path.stat().st_size - 4096))


def newer(path):
    execute(path, "PRAGMA user_version = 99")


def foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "remedy"),
    [(garbage, "Move it aside"), (torn, "Move it aside"), (newer, "Upgrade"), (foreign, "Move it aside")],
)
def test_unusable_ledger_is_named_left_untouched_and_nothing_is_done(box, app, spoil, remedy):
    box.sweep()
    tree = app.merged("a")
    spoil(box.ledger)
    before = box.ledger.read_bytes()
    for command in (["sweep", "--once"], ["log"], ["status"], ["undo", "1"], ["doctor"]):
        output = box.cli(*command, code=1).output
        assert str(box.ledger) in output and remedy in output, command
    assert tree.exists() and box.ledger.read_bytes() == before


def test_locked_ledger_stops_a_sweep_but_not_a_reader(box, app):
    box.sweep()
    tree = app.merged("a")
    box.configure('lock_timeout = "50ms"')
    with closing(sqlite3.connect(box.ledger, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        error = box.cli("sweep", "--once", code=1).stderr
        assert box.json("log") == []
    assert str(box.ledger) in error and "Close the program" in error and tree.exists()


@pytest.mark.parametrize("what", ["ledger.db", ".", "lock"])
def test_read_only_ledger_stops_a_sweep(box, app, what):
    box.sweep()
    tree = app.merged("a")
    (box.state / what).chmod(0o500)
    done = run_obeying_modes("sweep", "--once")
    assert done.returncode == 1 and str(box.state) in done.stderr and "writable" in done.stderr
    assert tree.exists()


def test_doctor_sees_a_read_only_ledger(box, app):
    box.sweep()
    box.ledger.chmod(0o400)
    done = run_obeying_modes("doctor")
    assert done.returncode == 1 and f"Make {box.ledger} writable" in done.stdout


def test_ledger_that_cannot_grow_stops_a_sweep(box, app):
    box.sweep()
    tree = app.merged("a")
    done = subprocess.run(
        ["sh", "-c", 'ulimit -f 1; exec "$@"', "-", *CLEANUPD, "sweep", "--once"],
        capture_output=True,
        text=True,
        env={k: v for k, v in os.environ.items() if "COVERAGE" not in k},
    )
    assert done.returncode == 1 and str(box.ledger) in done.stderr and "space" in done.stderr
    assert tree.exists()


def test_state_directory_that_is_a_file_is_named(box, app):
    box.state.parent.mkdir(parents=True)
    box.state.touch()
    assert str(box.state) in box.cli("sweep", "--once", code=1).stderr


def test_odd_characters_in_its_path(box, app, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(box.root / "a?b%41#c"))
    tree = app.merged("a")
    box.sweep()
    assert execute(box.root / "a?b%41#c/cleanupd/ledger.db", "SELECT target FROM audit") == [(str(tree),)]


def test_readers_create_nothing(box):
    assert (box.json("log"), box.json("status")["last_sweep"], box.json("trash", "list")) == ([], None, [])
    assert not box.state.exists()


def test_audit_view_has_the_columns_of_the_log(box, app):
    app.merged("a"), app.open_pr("b")
    box.sweep()
    with closing(sqlite3.connect(box.ledger)) as database:
        database.row_factory = sqlite3.Row
        assert [dict(row) for row in database.execute("SELECT * FROM audit")][::-1] == box.json("log")


def test_numbers_of_actions_do_not_repeat_after_the_ledger_is_lost(box, app):
    first = app.merged("a")
    box.sweep()
    box.ledger.unlink()
    second = app.merged("b")
    assert box.sweep()[second].action == 2
    box.cli("undo", "--sweep", 1)
    assert second.exists() and not first.exists()


def test_error_that_is_no_damage_is_not_called_corruption(box, app):
    box.sweep()
    with closing(sqlite3.connect(box.ledger)) as ledger:
        ledger.execute("CREATE TRIGGER mine BEFORE INSERT ON sweeps BEGIN SELECT RAISE(ABORT, 'not today'); END")
    said = box.cli("sweep", "--once", code=1).stderr
    assert "not today" in said and "corrupt" not in said and "Move it aside" not in said

"""Drives `browse` through Textual's pilot, and on a pseudo-terminal."""

import asyncio
import fcntl
import os
import re
import threading

import pytest

from cleanupd.cli.picker.app import Picker
from cleanupd.cli.picker.dialog import Dialog
from cleanupd.config.loading import load_config
from tests.support.box import contents
from tests.support.terminal import open_terminal, read_terminal


class User:
    def __init__(self, pilot):
        self.pilot, self.picker = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.picker.screen._compositor.render_strips())

    @property
    def names(self):
        return [row.name for row in self.picker.listing.rows]

    async def wait(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await self.pilot.pause(0.02)
        await self.pilot.pause()

    async def press(self, *keys):
        """Waits after each key until a dialog is open, or all is done and measured."""
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def settle(self):
        picker = self.picker
        await self.wait(lambda: isinstance(picker.screen, Dialog) or not (picker.is_busy or picker.is_surveying))


def browse(script, size=(80, 24)):
    async def run():
        async with Picker(load_config()).run_test(size=size) as pilot:
            await script(User(pilot))

    asyncio.run(run())


@pytest.fixture
def trees(box, app):
    """From the largest to the smallest."""
    made = {"large": app.open_pr("large"), "dirty": app.merged("dirty"), "bare": app.worktree("bare")}
    box.sh("mkdir node_modules; head -c 3M /dev/urandom > node_modules/x", made["large"])
    box.sh("mkdir node_modules; head -c 1M /dev/urandom > node_modules/x; echo wip > notes.md", made["dirty"])
    return made


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
def test_it_lists_sorts_filters_and_explains(box, app, trees, size):
    app.commit(old := app.worktree("old"), "idea.txt")
    (old / "draft.md").write_text("x" * 50_000)
    box.cli("park", old)

    async def script(user):
        await user.settle()
        assert user.names == ["app-large", "app-dirty", "app-old", "app-bare"]
        assert re.search(r"> +app-large +3\.\d MiB ░+█? +pr-open", user.screen) and "PR #101 is open" in user.screen
        await user.press("down")
        assert "dirty: PR #102" in user.screen and "1 uncommitted change" in user.screen
        await user.press("down")
        await user.wait(lambda: "draft.md" in user.screen)
        assert "Commits that no trunk has" in user.screen
        await user.press("s", "s")
        assert user.names == sorted(user.names) and user.picker.listing.current.name == "app-old"
        await user.press("slash", *"parked", "enter")
        assert user.names == ["app-old"] and len(app.worktrees()) == 3  # `p` and `d` were only letters
        await user.press("escape")
        assert len(user.names) == 4

    browse(script, size)


def test_an_action_says_what_will_happen_and_only_y_confirms(box, app, trees):
    async def script(user):
        await user.settle()
        for answer in ("n", "enter", "escape", "q"):
            await user.press("t")
            assert "Trim 1 worktree?" in user.screen and "cannot be undone" in user.screen
            await user.press("d", answer)
            assert (trees["large"] / "node_modules").exists() and not isinstance(user.picker.screen, Dialog)
        await user.press("a", "t")
        assert "Trim 2 worktrees?" in user.screen and "app-bare has no caches" in user.screen
        await user.press("y")
        assert "Trimmed 2 worktrees" in user.screen and "MiB ░" not in user.screen

    browse(script)
    assert list(box.root.glob("trees/*/node_modules")) == [] and (trees["dirty"] / "notes.md").exists()


@pytest.mark.parametrize(("key", "reason"), [("p", "parked"), ("d", "discarded")])
def test_many_go_and_come_back(box, app, trees, key, reason):
    before = {name: contents(tree) for name, tree in trees.items()}

    async def script(user):
        await user.settle()
        await user.press("space", "space", key, "y")
        assert app.worktrees() == [trees["bare"]] and [it["reason"] for it in box.json("trash", "list")] == [reason] * 2
        await user.press("a", "u")
        assert "Undo 2 trash entries?" in user.screen and "app-bare is left out" in user.screen
        await user.press("y")
        assert "Put back 2 of 2" in user.screen and user.screen.count(" held") >= 2

    browse(script)
    assert {name: contents(tree) for name, tree in trees.items()} == before


def test_the_rules_of_the_commands_hold_before_and_after_the_question(box, app, trees):
    async def script(user):
        await user.settle()
        await user.press("h", "y", "p")
        assert "Nothing to park" in user.screen and "app-large stays (held)" in user.screen
        await user.press("y", "r", "y", "p")
        box.spawn(["sleep", "60"], cwd=trees["large"])
        await user.press("y")
        assert "app-large stays (in-use)" in user.screen

    browse(script)
    assert len(app.worktrees()) == 3 and box.json("status")["held"] == []


def test_yes_covers_neither_a_new_worktree_at_the_path_nor_a_new_entry(box, app, trees):
    async def script(user):
        await user.settle()
        await user.press("d")
        app.git("worktree", "remove", "--force", trees["large"]), app.worktree("new", at=trees["large"])
        await user.press("y")
        assert "another worktree has taken its place" in user.screen and "new" in app.branches()
        await user.press("enter", "slash", *"dirty", "enter", "p", "y", "u")
        box.cli("undo", "dirty"), box.cli("park", "dirty")
        await user.press("y")
        assert "Put back 0 of 1" in user.screen and "undone by another" in user.screen

    browse(script)


def test_marks_that_the_filter_hides_are_not_acted_on(box, app, trees):
    async def script(user):
        await user.settle()
        await user.press("a", "slash", *"bare", "enter")
        assert "1 marked, 2 marks hidden" in user.screen
        await user.press("d", "y")

    browse(script)
    assert sorted(app.worktrees()) == [trees["dirty"], trees["large"]]


def test_keys_answer_while_it_measures(box, app, trees):
    async def script(user):
        go_on = threading.Event()
        user.picker._worker.submit(lambda: go_on.wait(60))
        await user.pilot.press("down", "space", "question_mark")
        assert "sort by size" in user.screen
        await user.pilot.press("enter")
        assert user.picker.is_surveying and "1 marked" in user.screen
        go_on.set()
        await user.settle()
        assert len(user.picker.inventory.measured) == 4  # with the primary checkout

    browse(script)


def test_a_busy_lock_is_a_message(box, app, trees):
    box.sweep(), box.configure('lock_timeout = "0s"')

    async def script(user):
        await user.settle()
        await user.press("p", "y")
        assert "That did not work" in user.screen and "holds the lock" in user.screen

    with open(box.state / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        browse(script)


def test_names_are_not_markup(box, app):
    tree = app.worktree("a", at=box.root / "[b]x[@click=y]\x1b[2J")
    (tree / "[red]:smile:").write_text("wip")

    async def script(user):
        await user.settle()
        assert user.screen.count(r"[b]x[@click=y]\x1b[2J") >= 2 and "[red]:smile:" in user.screen
        await user.press("p")
        assert r"[b]x[@click=y]\x1b[2J (" in user.screen and "\x1b" not in user.screen

    browse(script, (140, 40))


def test_with_nothing_to_list(box):
    async def script(user):
        await user.press(*"tpdhrua", "space", "down", "s")
        assert "There are no worktrees" in user.screen

    browse(script)


def test_on_a_terminal_without_colour(box, app, trees):
    process, terminal = open_terminal("browse", NO_COLOR="1", COLORTERM="truecolor")
    seen = read_terminal(terminal, until="pr-open")
    os.write(terminal, b"q")
    seen += read_terminal(terminal)
    assert process.wait() == 0 and "app-large" in seen
    assert all(red == green == blue for red, green, blue in re.findall(r"[34]8;2;(\d+);(\d+);(\d+)", seen))


def test_a_filter_that_is_typed_at_once_runs_no_action(box, app, trees):
    process, terminal = open_terminal("browse")
    read_terminal(terminal, until="app-large")
    os.write(terminal, b"/trees/app-dirty\rp")
    seen = read_terminal(terminal, until="n no")
    os.write(terminal, b"\x03")
    read_terminal(terminal)
    assert process.wait() == 0 and "Park 1 worktree?" in seen and "app-dirty (" in seen


def test_off_a_terminal(box):
    assert "needs a terminal" in box.cli("browse", code=2).stderr


def test_a_primary_checkout_with_caches_is_listed_and_can_only_be_trimmed(box, app):
    app.sh("mkdir node_modules; head -c 1M /dev/urandom > node_modules/x")

    async def script(user):
        await user.settle()
        assert user.names == ["app"] and "primary" in user.screen
        await user.press("p")
        assert "can only be trimmed" in user.screen
        await user.press("escape", "t", "y")
        assert user.names == []

    browse(script)
    assert not (app.path / "node_modules").exists()

import shutil

from tests.observe.scenes import items_of, unshared


def test_process_keeps_the_worktree_or_folder_that_it_uses(box, app, monkeypatch):
    cwd, reading, running, own, prefix = map(app.merged, ("cwd", "reading", "running", "own", "cw"))
    folder = app.lineage("7-lld", "closed")
    (running / "vendor").mkdir()
    program = shutil.copy(shutil.which("bash"), running / "vendor")
    sleeper = box.spawn(["sleep", 600], cwd / "lib")
    box.spawn([program, "-c", "read"], stdin=-1)
    for path in (reading / "README", folder / "001-lld.md"):
        with path.open() as file:
            box.spawn(["sleep", 600], stdin=file)
    monkeypatch.chdir(own)
    items = box.sweep()
    assert {path for path, item in items.items() if item.reason == "in-use"} == {cwd, reading, running, own, folder}
    assert f"sleep (pid {sleeper.pid})" in items[cwd].detail and not prefix.exists()
    assert box.json("log", "--outcome", "rolled-back") == []


def test_blind_process_check_keeps_everything_and_says_so(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "closed")
    output = unshared(box, "-rpf --mount-proc", f"exec $CLEANUPD sweep --once {tree} {folder} --stop-processes --json")
    assert [(item["reason"], "blind" in item["detail"]) for item in items_of(output).values()] == [("in-use", True)] * 2
    assert "no other process can be seen" in output

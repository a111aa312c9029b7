import os
import sys

import pytest

from tests.observe.scenes import entries_of, later, unshared
from tests.support.box import contents


def files_in(tree):
    return {name for name, (_, body) in contents(tree).items() if body is not None}


def test_compacting_deletes_only_caches_and_what_git_can_give_back(box, app):
    app.sh(
        "git config filter.strip.clean 'tr a-z A-Z'; printf '*.nb filter=strip\\n*.bat eol=crlf\\n' > .gitattributes;"
        "echo ABC > book.nb; echo a > run.bat; ln -s README link; printf '__pycache__\\n.venv\\n' >> .gitignore;"
        "mkdir -p lib/node_modules; echo ours > lib/node_modules/shim.js; git add -f .; git commit -qm More"
    )
    box.configure('disposable = [".tox"]')
    tree = app.merged("a")
    box.sh("mkdir outside; echo mine > outside/file")
    box.sh(
        "echo abc > book.nb; git add book.nb; echo secret > .env; echo patch > lib/node_modules/mine.js;"
        "mkdir -p node_modules/a lib/__pycache__ vendor .tox; touch node_modules/a/b lib/__pycache__/c vendor/d .tox/e;"
        f"ln -s {box.root}/outside node_modules/link; ln -s {box.root}/outside .venv",
        tree,
    )
    before, times = contents(tree), (tree / "lib/core.py").stat().st_mtime_ns
    box.sweep()
    trashed = entries_of(app)[0] / "tree"
    box.sh("echo 'An APP.' > README; echo late > late.txt", trashed)
    (item,) = box.json("trash", "compact")
    assert item["bytes"] > 0 and files_in(trashed) == {
        *("book.nb", "run.bat", "link", ".env", ".venv", "lib/node_modules/mine.js", "vendor/d", ".tox/e"),
        *("README", "late.txt"),
    }
    box.cli("undo", tree)
    assert box.sh("cat README late.txt ../../outside/file", tree) == "An APP.\nlate\nmine"
    after = contents(tree)
    assert {name for name in before if before[name] != after.get(name)} == {
        *("README", "node_modules", "node_modules/a", "node_modules/a/b", "node_modules/link"),
        *("lib/__pycache__", "lib/__pycache__/c"),
    }
    assert (tree / "lib/core.py").stat().st_mtime_ns == times


def test_compacting_follows_no_symlink_that_appears_in_the_trash(box, app):
    box.sh("mkdir -p lib/node_modules; touch lib/node_modules/x", app.merged("a"))
    box.sweep()
    outside = box.root / "outside"
    box.sh(f"mv lib {outside}; ln -s {outside} lib", entries_of(app)[0] / "tree")
    box.cli("trash", "compact")
    assert files_in(outside) == {"core.py", "node_modules/x"}


def test_entry_whose_pin_was_deleted_is_left_whole(box, app):
    app.merged("a")
    box.sweep()
    (entry,) = entries_of(app)
    app.sh(f"git update-ref -d refs/cleanupd/{entry.name}")
    box.cli("trash", "compact", code=1)
    assert (entry / "tree/README").exists()


def test_entry_is_compacted_and_then_purged_on_schedule(box, app):
    tree, folder = app.merged("a"), app.lineage("7-lld", "closed")
    box.sweep()

    def tasks(**offset):
        with later(**offset):
            return {path: item.reason for path, item in box.sweep().items()}

    assert tasks(minutes=5) == {}
    assert tasks(minutes=11) == {tree: "compacted"}
    assert tasks(days=29) == {}
    box.configure('[trash]\nretention = "forever"')
    assert tasks(days=3000) == {}
    box.configure()
    assert tasks(days=31) == {tree: "purged", folder: "purged"}
    assert (entries_of(app), app.sh("git for-each-ref refs/cleanupd")) == ([], "")
    assert (app.done / "7-lld/001-lld.md").exists()
    box.cli("undo", tree, code=1)


def test_process_still_in_the_trash_delays_compacting_and_purging(box, app):
    app.merged("a")
    box.sweep()
    trashed = entries_of(app)[0] / "tree"
    box.spawn(["sleep", 600], trashed)
    for command in (["compact"], ["purge", "--yes"]):
        assert [item["reason"] for item in box.json("trash", *command)] == ["in-use"]
    assert (trashed / "README").exists()


def test_purging_leaves_what_is_not_ours(box, app):
    box.sh("mkdir outside; echo mine > outside/file")
    box.sh(f"ln -s {box.root}/outside .env", app.merged("a"))
    box.sweep()
    (entry,) = entries_of(app)
    box.sh(
        f"cp -a {entry} backup; cp -a {entry} {box.root}/copy; ln -s {box.root}/copy 7-0000000a;"
        "mkdir -p 8-0000000b/tree 9-0000000c/tree; echo '{\"format\": 99}' > 9-0000000c/manifest.json",
        entry.parent,
    )
    foreign = [*(path for path in entries_of(app) if path != entry), box.root / "copy", box.root / "outside"]
    before = list(map(contents, foreign))
    box.cli("trash", "purge", "--yes", code=None)
    assert not os.path.lexists(entry) and list(map(contents, foreign)) == before


def test_mount_in_the_trash_stops_compacting_and_purging(box, app):
    (app.merged("a") / "node_modules").mkdir()
    box.sweep()
    box.sh("mkdir data; echo mine > data/file")
    mount = f"mount --bind data {entries_of(app)[0]}/tree/node_modules"
    output = unshared(box, "-rm", f"{mount}; for it in compact 'purge --yes'; do $CLEANUPD trash $it 2>&1 || :; done")
    assert output.count("is a mount") == 2 and (box.root / "data/file").exists()


def test_file_of_another_user_is_not_compacted(box, app):
    try:
        os.chown(app.merged("a") / "README", os.geteuid() + 1, -1)
    except OSError:
        pytest.skip("only root can give a file away")
    box.sweep()
    box.cli("trash", "compact")
    assert files_in(entries_of(app)[0] / "tree") == {"README"}


def test_file_written_between_its_hash_and_its_deletion_is_kept(box, app):
    tree = app.merged("a")
    box.sweep()
    (entry,) = (app.path / ".git/cleanupd").iterdir()
    # The list of what is to go is written once all is hashed.
    script = f"""
import sys
from cleanupd.cli.main import main
def write_late(event, args):
    if event == "os.rename" and str(args[1]).endswith("compacted.json"):
        with open({str(entry / "tree/README")!r}, "a") as file:
            file.write("Late.")
sys.addaudithook(write_late)
main(["trash", "compact"])
"""
    assert box.spawn([sys.executable, "-c", script]).wait(60) == 0
    box.cli("undo", tree)
    assert (tree / "README").read_text() == "An app.\nLate."


def test_git_clean_spares_an_entry_that_lies_beside_its_worktree(box, app):
    (app.path / "vendor").mkdir()
    mount = f"cd {app.path}; mount -t tmpfs none vendor; git worktree add -q vendor/a; echo idea > vendor/a/notes"
    work = "$CLEANUPD park a >&2; git clean -qxfd || true; git status --porcelain; $CLEANUPD undo a >&2"
    assert unshared(box, "-rm", f"{mount}; {work}; cat vendor/a/notes; ls -A vendor").split() == ["idea", "a"]

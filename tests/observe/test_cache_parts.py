"""A cache loses only what its tool made, in trimming and compacting alike."""

import pytest

import cleanupd
from cleanupd.actions.kinds import trim
from tests.support.box import contents
from tests.support.builds import TAG, cargo_build, files_in, pip_install, write


@pytest.fixture(params=["trim", "compact"])
def delete_caches(request, box):
    def run(tree):
        if request.param == "trim":
            box.cli("trim", tree)
        else:
            box.cli("park", tree), box.cli("trash", "compact"), box.cli("undo", tree), box.cli("release", tree)

    return run


def test_files_that_a_person_put_in_a_cache_stay_in_place(box, app, delete_caches):
    tree = app.open_pr("a")
    vendor = tree / "vendor"
    for name in ("plain", "noted", "shared"):
        pip_install(vendor / name)
    for name in ("target", "keys", "cross"):
        cargo_build(vendor / name)
    cargo_build(vendor / "cross", "wasm32-unknown-unknown/release")
    write(vendor, {"other/CACHEDIR.TAG": TAG, "other/notes.md": "a tool's", "keys/tagged/CACHEDIR.TAG": TAG})
    mine = {
        *("noted/notes.md", "shared/main.py", "shared/lib/mine.py", "shared/bin/deploy"),
        *("keys/deploy/app-keypair.json", "keys/debug/settings.toml", "cross/wasm32-unknown-unknown/release/notes"),
    }
    write(vendor, dict.fromkeys(mine, "mine"))
    for _ in range(2):  # what is left of a cache is none
        delete_caches(tree)
        still_ignoring = {"noted/.gitignore", "shared/.gitignore", "keys/CACHEDIR.TAG", "cross/CACHEDIR.TAG"}
        assert files_in(vendor) == mine | still_ignoring
    assert {(vendor / path).read_text() for path in mine} == {"mine"} and box.json("trash", "list") == []


def test_next_build_beside_a_kept_file_is_a_cache_again(box, app):
    target = app.open_pr("a") / "vendor/target"
    write(target, {"deploy/key.json": "mine"})
    for _ in range(2):
        cargo_build(target)
        box.cli("trim", "a")
        assert files_in(target) == {"deploy/key.json", "CACHEDIR.TAG"}


def test_file_that_is_put_in_a_cache_after_the_plan_stays(box, app, monkeypatch):
    cargo_build(target := app.open_pr("a") / "vendor/target")
    real = trim.trim
    monkeypatch.setattr(trim, "trim", lambda *args: (write(target, {"key.json": "mine"}), real(*args))[1])
    assert cleanupd.trim("a").success and files_in(target) == {"key.json", "CACHEDIR.TAG"}


def test_file_that_is_put_in_a_cache_after_the_last_check_brings_the_cache_back(box, app, monkeypatch):
    cargo_build(target := app.open_pr("a") / "vendor/target")
    before, real = contents(target), trim.move_away
    monkeypatch.setattr(trim, "move_away", lambda entry: (write(target, {"key.json": "mine"}), real(entry)))
    assert "its tool did not make" in box.cli("trim", "a", code=1).stderr
    assert contents(target).keys() == {*before, "key.json"}


def test_environment_made_around_a_persons_bin_or_lib_leaves_their_files(box, app):
    vendor = app.open_pr("a") / "vendor"
    write(vendor, {"older/bin/activate_prod.sh": "mine", "older/lib/util.py": "mine"}, seconds_ago=7200)
    pip_install(vendor / "older"), pip_install(vendor / "large")
    write(vendor, {"large/share/data.db": "x" * (2 << 20)})
    assert "what a person put in vendor/large, vendor/older stays" in cleanupd.trim("a").items[0].detail
    mine = {"older/bin/activate_prod.sh", "older/lib/util.py", "large/share/data.db"}
    assert files_in(vendor) == {*mine, "older/.gitignore", "large/.gitignore"} and box.json("trash", "list") == []


def test_large_or_older_file_stays_only_in_an_environment_that_an_installer_made(box, app, delete_caches):
    vendor = app.open_pr("a") / "vendor"
    write(vendor, {"bare/lib/big": "x" * (2 << 20), "bare/pyvenv.cfg": "home = /usr/bin"})
    pip_install(vendor / "real")
    write(vendor, {"real/lib/big": "x" * (2 << 20)})
    delete_caches(vendor.parent)
    assert files_in(vendor) == {"real/lib/big", "real/.gitignore"}

"""Tests `trash show`, `trash diff` and `trash grep`."""

import fcntl
import random
import shutil

import pytest

from tests.support.box import contents
from tests.support.terminal import on_terminal

WORK = (
    "echo 'cooling ramp' >> README; rm lib/core.py; echo 'Kiln notes' > notes.md; echo SECRET=glaze > .env;"
    "mkdir node_modules dist; echo kiln > node_modules/x; echo kiln > dist/out.js;"
    "echo dist/ >> $(git rev-parse --git-path info/exclude)"
)


@pytest.fixture
def spike(box, app):
    tree = app.worktree("spike", at=box.root / "spike")
    box.sh("echo 'first glaze' > idea.txt; git add .; git commit -qm 'Try the glaze'", tree)
    box.sh(WORK, tree)
    return tree


def files_of(box, name):
    shown = box.json("trash", "show", name)
    return shown["changed"], shown["untracked"], shown["ignored_work"]


def grep(box, *arguments, code=0):
    return box.cli("trash", "grep", *arguments, code=code).stdout.splitlines()


def applied(box, app, name, start):
    """A new worktree at `start`, with the entry's patch applied."""
    copy = app.worktree(f"copy{len(app.worktrees())}", start)
    (box.root / "patch").write_bytes(box.cli("trash", "diff", name).stdout_bytes)
    box.sh(f"git apply --allow-empty {box.root}/patch", copy)
    return copy


def test_all_three_answer_alike_before_and_after_compacting_and_change_nothing(box, app, spike):
    wanted = {
        name: file for name, file in contents(spike).items() if not name.startswith((".env", "node_mod", "dist", "lib"))
    }
    box.cli("park", spike)
    for _ in range(2):
        before = contents(app.path / ".git/cleanupd"), app.sh("git count-objects"), box.json("log")
        with open(box.state / "lock") as lock:  # as during a sweep
            fcntl.flock(lock, fcntl.LOCK_EX)
            shown = box.json("trash", "show", "spike")
            assert shown.items() >= box.json("trash", "list")[0].items()
            assert shown["commits"] == [{"id": app.sh("git rev-parse spike"), "subject": "Try the glaze"}]
            assert files_of(box, "spike") == (["README", "lib/core.py"], ["notes.md"], [".env"])
            assert grep(box, "-i", "kiln") == ["spike:notes.md:1:Kiln notes"]
            assert grep(box, "glaze$") == [
                f"spike:@{shown['commits'][0]['id'][:8]}:1:Try the glaze",
                "spike:.env:1:SECRET=glaze",
                "spike:idea.txt:1:first glaze",
            ]
            assert grep(box, "ANSWER", code=1) == []
            assert contents(applied(box, app, "spike", "spike")) == wanted
        assert (contents(app.path / ".git/cleanupd"), app.sh("git count-objects"), box.json("log")) == before
        box.cli("trash", "compact")
    text = box.cli("trash", "show", "spike").stdout
    assert "Changed (2)\n  README\n  lib/core.py\n" in text and "Try the glaze" in text


STEPS = [
    "echo $RANDOM$N >> README",
    "chmod +x README",
    "rm -f lib/core.py",
    "rm -rf lib; echo now a file > lib",
    "rm -f README; mkdir -p README; echo inside > README/a",
    "rm -rf lib; ln -s /etc lib",
    r"printf '\0\1\2%s' $N > data.bin",
    r"printf 'a\r\nb' > 'odd \"name\" '$'\xff\n'",
    "ln -sfn nowhere link",
    ": > empty",
    "git add -A",
    "git add -N .",
    "git rm -q --cached --ignore-unmatch -rf README",
    "git update-index --assume-unchanged README || true",
]


@pytest.mark.parametrize("seed", range(6))
def test_patch_rebuilds_any_mix_of_changes(box, app, seed):
    tree = app.worktree("a")
    for number, step in enumerate(random.Random(seed).sample(STEPS, 7)):
        box.sh(f"N={number}; ({step}) || true", tree)
    wanted = {name: file for name, file in contents(tree).items() if file[1] is not None}
    box.cli("park", tree), box.cli("trash", "compact")
    assert {name: file for name, file in contents(applied(box, app, "a", "a")).items() if file[1] is not None} == wanted


def test_a_change_of_mode_alone_is_seen_after_compacting(box, app):
    box.sh("chmod +x README", tree := app.worktree("a"))
    box.cli("park", tree), box.cli("trash", "compact")
    assert files_of(box, "a") == (["README"], [], [])
    assert "new mode 100755" in box.cli("trash", "diff", "a").stdout


@pytest.mark.parametrize("setup", ["git sparse-checkout set --sparse-index none", "git update-index --split-index"])
def test_files_that_git_leaves_out_are_not_changes(box, app, setup):
    box.sh(f"{setup}; echo x > new", tree := app.worktree("a"))
    box.cli("park", tree), box.cli("trash", "compact")
    assert files_of(box, "a") == ([], ["new"], [])
    assert box.cli("trash", "diff", "a").stdout.count("diff --git") == 1


def test_converted_line_endings_are_not_changes(box, app):
    app.sh("echo '* text eol=crlf' > lib/.gitattributes; git add .; git commit -qm Endings")
    box.cli("park", app.worktree("a")), box.cli("trash", "compact")
    assert files_of(box, "a") == ([], [], []) and "no work of its own" in box.cli("trash", "show", "a").stdout


def test_staged_and_older_versions_are_searched_even_after_a_gc(box, app):
    tree = app.worktree("a")
    app.commit(tree, "retry.py", "retry 1\nretry always")
    first = app.sh("git rev-parse --short=8 a")
    app.commit(tree, "retry.py", "retry 2\nretry always")
    second = box.sh("echo 'retry 3' > retry.py; git add .; echo 'retry 4' > retry.py; git rev-parse --short=8 a", tree)
    box.cli("discard", tree), box.cli("trash", "compact"), app.sh("git gc -q --prune=now")
    assert grep(box, "retry") == [
        "app-a:retry.py:1:retry 4",
        "app-a:retry.py@index:1:retry 3",
        f"app-a:retry.py@{second}:1:retry 2",
        f"app-a:retry.py@{second}:2:retry always",
        f"app-a:retry.py@{first}:1:retry 1",
    ]


def test_get_takes_every_path_that_grep_prints(box, app):
    tree = app.worktree("a")
    for name in ("kept", "edited", "removed", "deleted"):
        app.commit(tree, name, f"needle {name}")
    box.sh("git rm -q removed; git commit -qm Remove; rm deleted; git branch bare", tree)
    box.sh("echo needle staged > edited; git add edited; echo needle new > edited", tree)
    box.cli("discard", tree, "bare"), box.cli("trash", "compact"), app.sh("git gc -q --prune=now")
    hits = [line.split(":") for line in grep(box, "needle")]
    assert len(hits) == 10
    assert [box.cli("trash", "get", name, path).stdout for name, path, _, _ in hits] == [f"{it[3]}\n" for it in hits]


def test_entry_with_many_files_is_searched_whole(box, app):
    box.sh("for n in $(seq 120); do echo note $n > $n.txt; done; echo note > .env", tree := app.worktree("a"))
    box.cli("park", tree), box.cli("trash", "compact")
    assert len(grep(box, "^note")) == 121


def test_each_name_that_grep_prints_leads_to_its_own_entry(box, app):
    for number in range(2):
        (app.worktree(f"b{number}", at=box.root / "same") / "notes").write_text(f"idea {number}\n")
        box.cli("park", box.root / "same")
    hits = [line.split(":") for line in grep(box, "idea")]
    assert [name for name, *_ in hits] == ["same", "1"]
    assert [box.cli("trash", "get", name, path).stdout for name, path, *_ in hits] == ["idea 1\n", "idea 0\n"]


def test_contents_stay_text_and_no_symlink_is_followed(box, app):
    tree = app.worktree("a")
    (box.root / "outside").mkdir()
    (box.root / "outside/core.py").write_text("needle outside\n")
    (tree / "binary").write_bytes(b"needle\0\x1b[2J")
    (tree / "windows.txt").write_bytes("needle é\r\n".encode("utf-16"))
    (tree / "bom.txt").write_bytes("needle é\r\n".encode("utf-8-sig"))
    (tree / "a\x1b[31m").write_bytes(b"needle \x1b]0;title\x07 \xff\n")
    box.sh(f"rm -r lib; ln -s {box.root}/outside lib; ln -s {box.root}/outside/core.py link; mkfifo pipe", tree)
    box.sh("truncate -s 17M huge", tree)
    box.cli("park", tree)
    result = box.cli("trash", "grep", "^needle")
    assert result.stdout.splitlines() == [
        r"app-a:a\x1b[31m:1:needle \x1b]0;title\x07 \xff",
        "app-a:binary:0:a binary file that matches",
        "app-a:bom.txt:1:needle é",
        "app-a:windows.txt:1:needle é",
    ]
    assert "huge" in result.stderr and "over 16.0 MiB" in result.stderr
    assert "\x1b" not in box.cli("trash", "show", "a").stdout
    screen = on_terminal("trash", "diff", "a")
    assert "Binary files /dev/null and b/binary differ" in screen and "\x1b" not in screen


@pytest.mark.parametrize("pattern", ["(", "[[:digit:]]", "a{99999999999999999999}", "(" * 5000])
def test_bad_pattern_exits_2(box, pattern):
    assert "not a regular expression" in box.cli("trash", "grep", pattern, code=2).stderr


def test_branch_lineage_and_missing_worktree(box, app):
    app.commit(tree := app.worktree("gone"), "a.txt", "needle committed")
    box.sh("echo 'needle staged' > b.txt; git add .", tree)
    shutil.rmtree(tree)
    app.sh("git branch bare gone"), app.lineage("7-lld", "closed")
    box.cli("discard", tree, "bare"), box.sweep()
    assert files_of(box, "gone") == (["b.txt"], [], []) and "+needle staged" in box.cli("trash", "diff", "gone").stdout
    assert sorted(grep(box, "needle")) == [
        "app-gone:a.txt:1:needle committed",
        "app-gone:b.txt@index:1:needle staged",
        "bare:a.txt:1:needle committed",
    ]
    assert "no worktree of bare" in box.cli("trash", "diff", "bare", code=1).stderr
    assert f"Its files are in {app.done}/7-lld" in box.cli("trash", "show", "7-lld").stdout


def test_work_in_a_submodule(box, app):
    library = box.project("library")
    app.sh(f"git submodule -q add {library.path} ext; git commit -qm Library")
    tree = app.worktree("a")
    box.sh("git submodule -q update --init; echo needle >> ext/README; echo needle > ext/new; echo x > ext/.env", tree)
    box.cli("park", tree), box.cli("trash", "compact")
    assert files_of(box, "a") == (["ext/README"], ["ext/new"], ["ext/.env"])
    assert grep(box, "needle") == ["app-a:ext/README:2:needle", "app-a:ext/new:1:needle"]
    assert "+++ b/ext/README" in box.cli("trash", "diff", "a").stdout
    assert box.json("trash", "show", "a")["submodules_with_commits"] == []
    box.cli("undo", "a"), box.sh("git -C ext commit -qam Work; git add ext", tree), box.cli("park", tree)
    assert box.json("trash", "show", "a")["submodules_with_commits"] == ["ext"]
    assert "lacks what was staged for ext" in box.cli("trash", "diff", "a").stderr


def test_commits_of_a_repo_that_borrows_objects(box, app):
    lender = box.project("lender")
    app.sh(f"echo {lender.path}/.git/objects > .git/objects/info/alternates")
    app.commit(tree := app.worktree("a"), "idea.txt", "needle")
    box.cli("discard", tree), app.sh("git gc -q --prune=now")
    assert grep(box, "needle") == ["app-a:idea.txt:1:needle"] and len(box.json("trash", "show", "a")["commits"]) == 1


def test_entry_that_lost_its_files_says_so_and_hides_no_other(box, app, spike):
    (app.worktree("other") / "notes").write_text("Kiln too\n")
    box.cli("park", spike, "other")
    shutil.rmtree(box.json("trash", "show", "spike")["path"] + "/tree")
    result = box.cli("trash", "grep", "Kiln|first glaze")
    assert "app-other:notes:1:Kiln too" in result.stdout and "spike:idea.txt" in result.stdout
    assert "no longer there" in result.stderr
    assert "no longer there" in box.cli("trash", "show", "spike").stderr
    assert "no longer there" in box.cli("trash", "diff", "spike", code=1).stderr


def test_commit_that_was_reset_away_is_shown_and_searched(box, app):
    lost = app.commit(tree := app.worktree("a"), "idea.txt", "needle")
    box.sh("git reset -q --hard HEAD~", tree), box.cli("discard", tree), app.sh("git gc -q --prune=now")
    shown = box.json("trash", "show", "a")
    assert (shown["commits"], shown["reflog_commits"]) == ([], [{"id": lost, "subject": "Work"}])
    assert grep(box, "needle") == [f"app-a:idea.txt@{lost[:8]}:1:needle"]


def test_edit_in_a_cache_is_found_before_and_after_it_is_set_aside(box, app):
    tree = app.worktree("a")
    box.sh("mkdir -p node_modules/a; touch -d '1 hour ago' node_modules/.package-lock.json", tree)
    (tree / "node_modules/a/index.js").write_text("needle\n")
    box.cli("park", tree)
    for _ in range(2):
        assert box.json("trash", "show", "a")["set_aside"] == ["node_modules/a/index.js"]
        assert grep(box, "needle") == ["app-a:node_modules/a/index.js:1:needle"]
        box.cli("trash", "compact")


def test_directory_that_became_a_symlink_and_work_that_is_only_staged(box, app):
    tree = app.worktree("a")
    box.sh("mv lib moved; ln -s moved lib; echo x >> README; git add README; git show HEAD:README > README", tree)
    box.cli("park", tree)
    assert files_of(box, "a") == (["README", "lib/core.py"], ["lib", "moved/core.py"], [])
    assert "lacks what was staged for README." in box.cli("trash", "diff", "a").stderr


def test_subjects_are_read_whatever_encoding_git_is_told_to_print(box, app):
    box.sh("git commit -q --allow-empty -m Café", tree := app.worktree("a"))
    app.sh("git config i18n.logOutputEncoding UTF-16"), box.cli("park", tree)
    assert box.json("trash", "show", "a")["commits"][0]["subject"] == "Café" and len(grep(box, "é")) == 1

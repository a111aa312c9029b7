"""Which places a shell command puts at risk."""

import os
import random
import re

import pytest

from cleanupd.agents.shell import places_at_risk
from cleanupd.agents.verbs import is_suspect

HERE, OTHER, BELOW_OTHER, ANY = ("app", "checkout"), ("a b", "checkout"), ("a b", "below"), ("app", "repo")


@pytest.fixture
def risks(tmp_path):
    for name in ("app/.git", "app/src", "a b/.git", "wt-1", "wt-2"):
        (tmp_path / name).mkdir(parents=True)

    def find(command):
        found = {(os.path.relpath(it.path, tmp_path), it.reach) for it in places_at_risk(command, tmp_path / "app")}
        assert not found or is_suspect(command), "the quick check would let it pass"
        return found

    return find


@pytest.mark.parametrize(
    "command",
    [
        "git status && ls",
        "git checkout main",
        "git checkout -b fix origin/main",
        "git switch -c fix",
        "git reset --soft HEAD~1",
        "rm notes.md",
        "rm -rf not-there",
        "npm run clean",
        "git worktree list",
        "git commit -m 'rm -rf src; git reset --hard'",
        "git commit -m \"$(cat <<'EOF'\nDon't git reset --hard\nEOF\n)\"",
        "ls # rm -rf src",
    ],
)
def test_harmless(risks, command):
    assert risks(command) == set()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *((f"git {it}", HERE) for it in ("reset --hard", "reset -q HEAD~1 --hard", "clean -fdx", "restore .")),
        *((f"git checkout {it}", HERE) for it in ("-- a", ".", "src", "main a", "-f main", "'*.py'", "$file")),
        *((f"git {it}", HERE) for it in ("switch --discard-changes x", "rebase --abort", "rm -f a", "-c a=b clean -f")),
        ("make test || (true; git reset --hard) | cat", HERE),
        ("if true; then\n  git \\\n reset --hard\nfi", HERE),
        ("echo $(git clean -f)", HERE),
        ("A=1 sudo -u me timeout 5 /usr/bin/git reset --hard 2>&1", HERE),
        ("git 2>/dev/null reset --hard", HERE),
        ("g'i't re\"set\" --ha\\rd", HERE),
        ("$GIT reset --hard", HERE),
        ("bash -lc 'git reset --hard'", HERE),
        ("sh <<EOF\ngit reset --hard\nEOF", HERE),
        ('eval "git clean -f"', HERE),
        ("eval git clean -f", HERE),
        *((f"git {it}", HERE) for it in ("stash -u && git stash drop", "rebase --skip", "diff | git apply -R")),
        ("find -name '*.py' -delete", ("app", "below")),
        ('rm -rf "$PWD/../a b"', BELOW_OTHER),
        ('for d in ../a*; do rm -rf "$d"; done', BELOW_OTHER),
        ("ls -d ../a* | xargs rm -r", BELOW_OTHER),
        ("env -C '../a b' git reset --hard", OTHER),
        ("time cd '../a b' && git reset --hard", OTHER),
        ("bash <<< 'rm -rf ../a*'", BELOW_OTHER),
        ("echo 'rm -rf ../a*' | sh", BELOW_OTHER),
        ("cd .. && rm -rf 2>/dev/null 'a b'", BELOW_OTHER),
        ("git clean -ffd", ("app", "below")),
        ("git -C '../a b' reset --hard", OTHER),
        ("git --work-tree=../a\\ b reset --hard", OTHER),
        ("cd .. && cd 'a b' && git reset --hard", OTHER),
        ('d="../a b"; git -C "$d" restore .', OTHER),
        ("git worktree remove --force '../a b'", BELOW_OTHER),
        ("rm -rf -- '../a b/'", BELOW_OTHER),
        ("rm '../a b' --recursive", BELOW_OTHER),
        ("cd ..; rm -fR a*b", BELOW_OTHER),
        ("find '../a b' -delete", BELOW_OTHER),
        ("rm -r ../wt-{1,2}", ("wt-2", "below")),
        ("rm -r ../{wt-1,app/src}", ("app/src", "below")),
        ("rm -r src", ("app/src", "below")),
        ("git worktree remove wt-1", ANY),
        ('trees="../wt-1 ../wt-2"; rm -r $trees', ANY),
        ("rm -r " + "x " * 20_000 + "src", ("app/src", "below")),
        ('for w in ../*; do git worktree remove -f "$w"; done', ANY),
        ("git worktree list | cut -d' ' -f1 | xargs -n1 git worktree remove", ANY),
        ("find .. -name 'wt*' -exec rm -rf {} +", ANY),
        ('rm -rf "$(pwd)"', ANY),
        ('cd "$somewhere" && git reset --hard', ANY),
        ("rm -rf 'unclosed", ANY),
        ("git reset --hard;" + "true;" * 50_000, ANY),
    ],
    ids=lambda value: str(value)[:60],
)
def test_destructive(risks, command, expected):
    assert expected in risks(command)


def test_the_home_directory(risks, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert risks("rm -r ~/wt-1 $HOME/wt-2") == {("wt-1", "below"), ("wt-2", "below")}


def test_no_text_makes_it_raise(tmp_path, caplog):
    pieces = [
        *re.split("( )", "git rm -rf cd -C -- $ $( ) ` ' \" \\ { } [ * ~ ~x < << | ; = for sh eval é"),
        "\n",
        "\0",
        "\ud800",
    ]
    chance = random.Random(1)
    scripts = ("".join(chance.choices(pieces, k=chance.randint(1, 20))) for _ in range(2000))
    assert {it.reach for script in scripts for it in places_at_risk(script, tmp_path)} >= {"repo"}
    assert [record.message for record in caplog.records] == []

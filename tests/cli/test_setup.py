"""Tests `demo`, `init`, `doctor`, `completion` and `learnings`."""

import os
import re
import subprocess
from pathlib import Path

from click.testing import CliRunner

from cleanupd.cli.main import main
from cleanupd.config.loading import load_config
from cleanupd.config.settings import IdleSettings
from tests.observe.scenes import later
from tests.support.github import HOST, TOKEN_VARIABLE
from tests.support.server import Response

README = Path(__file__).parents[2] / "README.md"


def test_readme_shows_what_the_demo_prints(box):
    def without_sizes_and_ids(text):
        return re.sub(r"[\d.]+ (MiB|KiB|B)\b|commit [0-9a-f]{8}|just now|\d+ seconds ago", "", text)

    box.config.write_text("not even TOML")
    (box.home / ".gitconfig").write_text("[commit]\ngpgsign = true\n")
    output = box.cli("demo").stdout
    shown = output[output.index("$ cleanupd sweep") : output.index("\n\nTo see what")]
    assert without_sizes_and_ids(shown) in without_sizes_and_ids(README.read_text())
    assert not box.state.exists()


def test_init_finds_repos_and_writes_a_config_that_loads(box, monkeypatch):
    app = box.project(ignore_lineage=False)
    app.lineage("7-lld")
    app.sh("git add .; git commit -qm Lineage")
    box.sh(
        "git init -q 'code/\"odd\" é'; git init -q home/idle; git init -q home/busy;"
        "mkdir -p home/busy/docs/lineage/active/1"
    )
    box.config.unlink()
    monkeypatch.chdir("code")
    output = box.cli("init").stdout
    config = load_config()
    assert (config.roots, [repo.path for repo in config.repo]) == ((str(box.root / "code"),), [f"{box.home}/busy"])
    assert (config.proof, config.lineage.tracked, config.repo[0].idle) == ("any", "branch", config.idle)
    days = {"empty": 1, "trim": 3, "park": 14, "trim_checkouts": 30}
    assert config.idle == IdleSettings(**{key: number * 86400 for key, number in days.items()}, min_free=10**10)
    assert config.trash.external
    assert "(1 tracked by git)" in output and f'# host = "{HOST}"' in box.config.read_text()
    assert [key for key in ("roots", "proof", "empty", "park", "trim", "tracked") if f"\n  {key} " not in output] == []


def test_config_from_init_sweeps_a_later_clone_and_outlives_a_deleted_one(box):
    box.sh("git init -q '\"odd\" é/first'")
    box.config.unlink()
    box.cli("init", '"odd" é')
    box.sh(
        "rm -rf first; git init -q later; cd later; git commit -qm A --allow-empty; git worktree add ../w", '"odd" é'
    )
    assert [item.reason for item in box.sweep().values()] == ["no-pr"]
    with later(days=2):
        assert [item.reason for item in box.sweep().values()] == ["empty"]


def test_init_of_one_repo_takes_no_others(box, app):
    box.project("other")
    box.config.unlink()
    box.cli("init", app.path)
    assert (load_config().roots, [repo.path for repo in load_config().repo]) == ((), [str(app.path)])


def test_init_never_overwrites(box):
    before = box.config.read_text()
    assert "never overwritten" in box.cli("init", code=2).stderr
    assert box.config.read_text() == before


def test_init_with_nothing_to_find_or_nowhere_to_write(box):
    assert "Add yours" in box.cli("init", "--config", "new/c.toml").stdout
    assert "is not a directory" in box.cli("init", "absent", "--config", "c.toml", code=2).stderr
    assert "cannot write" in box.cli("init", "--config", "new/c.toml/c.toml", code=1).stderr


def test_doctor_passes_a_sound_setup_with_hints(box, app):
    app.sh(f"git remote add colleague git@{HOST}:gone/app")
    box.project("local").sh("git remote set-url origin https://elsewhere.test/team/local")
    lines = box.cli("doctor").stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("hint")] == [
        "repo",
        "forge",
        *["policy"] * 5,
        "service",
    ]
    assert any(TOKEN_VARIABLE in line for line in lines) and not box.state.exists()


def test_doctor_has_no_policy_to_suggest_after_init(box, app):
    app.sh("git remote remove origin")
    box.config.unlink()
    box.cli("init", "code")
    assert "policy" not in box.cli("doctor").stdout.split()


def test_doctor_with_no_config(box):
    box.config.unlink()
    assert "cleanupd init" in box.cli("doctor").stdout


def test_doctor_names_each_fault(box, app, monkeypatch):
    def fault():
        (line,) = [line for line in box.cli("doctor", code=1).stdout.splitlines() if line.startswith("FAULT")]
        return line

    box.github.repos.clear()
    assert "team/app was not found" in fault()
    box.github.intercept = lambda call: Response(status=401)
    assert f"Renew the token in {TOKEN_VARIABLE}" in fault()
    monkeypatch.delenv(TOKEN_VARIABLE)
    assert f"Set {TOKEN_VARIABLE}" in fault()
    box.config.write_text('[[repo]]\npath = "/no/such/repo"')
    assert "/no/such/repo does not exist" in fault()
    box.config.write_text("grase = 1")
    assert "grace" in fault()


def test_completion_offers_commands_and_targets(box, app):
    def offered(words):
        env = {
            "_CLEANUPD_COMPLETE": "bash_complete",
            "COMP_WORDS": f"cleanupd {words}",
            "COMP_CWORD": str(len(words.split())),
        }
        return CliRunner().invoke(main, env=env, prog_name="cleanupd").stdout.split()

    app.merged("gone"), app.open_pr("kept")
    box.sweep()
    assert (offered("sw"), offered("why app"), offered("undo app")) == (
        ["plain,sweep"],
        ["plain,app-kept"],
        ["plain,app-gone"],
    )
    box.ledger.write_text("broken " * 100)
    assert offered("why ../") == ["dir,../"]
    script = box.cli("completion", "bash").stdout
    assert (
        "cleanupd"
        in subprocess.run(
            ["bash", "-c", f"{script}\ncomplete -p"], capture_output=True, text=True, env=os.environ
        ).stdout
    )


def test_learnings_reads_what_sweeps_have_archived(box, app):
    run = "FAILED tests/test_cart.py::test_total - AssertionError: off by one\n==== 1 failed in 0.10s ====\n"
    app.lineage("7-testing", "closed", {"001-green-phase.txt": run}), app.lineage("8-testing", "closed")
    box.sweep()
    box.configure('roots = ["/no/such/root"]')
    found = box.cli("learnings", "test_total", "--json")
    assert "7-testing" in found.stdout and "8-testing" not in found.stdout and "/no/such/root" in found.stderr

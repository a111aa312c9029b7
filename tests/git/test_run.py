import os
import shutil
import subprocess

import pytest

from cleanupd.git.run import REPO_VARIABLES, Git, GitError, version
from cleanupd.system.concurrency import Deadline
from cleanupd.system.locks import lock_file
from tests.support.box import CLEANUPD


def fake_git(box, monkeypatch, script):
    """Comes before the real one on PATH, and hands on to it unless the script exits."""
    path = box.root / "bin/git"
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("git")} "$@"\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")


def shell(git, script, **options):
    return git("-c", f"alias.run=!{script}", "run", **options)


def test_variables_that_point_at_a_repo_are_not_passed_on(box, monkeypatch):
    assert set(box.sh("git rev-parse --local-env-vars").split()) <= REPO_VARIABLES
    version()  # GitPython asks for this once, on import, with whatever is inherited
    for name in REPO_VARIABLES:
        monkeypatch.setenv(name, "inherited")
    seen = shell(Git(), "env", env={"GIT_NAMESPACE": "wanted"})
    assert "inherited" not in seen and "GIT_NAMESPACE=wanted" in seen and os.environ["GIT_DIR"] == "inherited"


def test_status_does_not_write_the_index(app):
    app.sh("touch -d yesterday README")
    before = (app.path / ".git/index").read_bytes()
    assert Git().within(app.path)("status", "--porcelain") == ""
    assert (app.path / ".git/index").read_bytes() == before


def test_hooks_replacements_globs_and_remotes_are_out_of_play(app):
    app.sh("cd .git/hooks; printf '#!/bin/sh\\nexit 1' > reference-transaction; chmod +x reference-transaction")
    git = Git().within(app.path)
    git("replace", "HEAD", git("commit-tree", "-m", "Stand-in", "HEAD^{tree}").strip())
    assert git("log", "--format=%s") == "Start\n"
    assert git("ls-files", "--", "*") == ""
    app.sh("git config --global --unset protocol.file.allow")
    with pytest.raises(GitError, match="not allowed"):
        git("fetch", str(app.path))


def test_failure_names_the_command_and_its_cause(app):
    git = Git().at(app.path / ".git")
    with pytest.raises(GitError, match=r"^git cat-file failed: Not a valid object name nothing$"):
        git("cat-file", "-t", "nothing")
    with pytest.raises(GitError, match=r"exit status 1$"):
        git("config", "no.such")
    assert git("config", "no.such", ok=(0, 1)) == ""


def test_missing_directory_is_not_replaced_by_the_current_one(app, monkeypatch):
    monkeypatch.chdir(app.path)
    for git in (Git().within(app.path / "gone"), Git().at(app.path / "gone"), Git()):
        with pytest.raises(GitError):
            git("status")


@pytest.mark.parametrize("limit", ["timeout", "deadline"])
def test_git_that_is_cut_off_leaves_no_lock(app, limit):
    git = Git(timeout=0.5) if limit == "timeout" else Git(deadline=Deadline.after(0))
    app.sh("echo more >> README")
    with pytest.raises(GitError, match="git commit did not finish"):
        git.within(app.path)("commit", "-a", env={"GIT_EDITOR": "sleep 600; :"})
    assert list(app.path.glob(".git/*.lock")) == []


def test_git_inherits_the_lock(box):
    with lock_file(box.root / "lock", 0) as lock:
        assert shell(Git(lock=lock), f"readlink /proc/self/fd/{lock}") == f"{box.root}/lock\n"


def test_hung_git_keeps_only_its_own_worktree(box, app, monkeypatch):
    hung, sound = app.merged("hung"), app.merged("sound")
    box.configure('git_timeout = "2s"')
    fake_git(box, monkeypatch, 'case "$*" in *app-hung*status*) exec sleep 600;; esac')
    items = box.sweep(errors=True)
    assert "git status did not finish within 2 s" in items[hung].detail
    assert (hung.exists(), sound.exists()) == (True, False)


def test_git_that_goes_missing_is_a_failed_step(monkeypatch):
    Git()("version")
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(GitError, match="could not be started"):
        Git()("version")


@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo git version 2.38.5; exit", "git 2.38.5 is too old"), ("exit 9", "git does not run"), (None, "not on PATH")],
)
def test_unusable_git_is_named_in_one_line(box, app, monkeypatch, script, cause):
    fake_git(box, monkeypatch, script) if script else monkeypatch.setenv("PATH", "/nowhere")
    done = subprocess.run([*CLEANUPD, "sweep", "--once"], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and cause in line and "Install git 2.39" in line

"""A dev box in a temporary directory: a home, real repos, a forge, and cleanupd."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

import cleanupd
from cleanupd.cli.main import main
from tests.support.github import HOST, PAST, TOKEN, TOKEN_VARIABLE, GitHub, PullRequest

CLEANUPD = [sys.executable, "-m", "cleanupd"]

_GIT_CONFIG = """\
[user]
name = Tester
email = tester@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
[maintenance]
auto = false
[gc]
auto = 0
[advice]
detachedHead = false
"""


def environment(home):
    """All that a test's processes may see."""
    kept = ("PATH", "TMPDIR", "PYTHONDONTWRITEBYTECODE", "PYTEST_CURRENT_TEST", "CLEANUPD_PORTABLE")
    passed_on = {name: value for name, value in os.environ.items() if name in kept or name.startswith("COVERAGE_")}
    return passed_on | {"HOME": str(home), "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1", TOKEN_VARIABLE: TOKEN}


def contents(root):
    """The bytes and mode of each file, the mode of each directory and the target of each link, apart from `.git`."""
    found = {}
    for path in [root, *Path(root).rglob("*")]:
        name, mode = os.path.relpath(path, root), os.lstat(path).st_mode
        if ".git" not in name.split("/"):
            body = os.readlink(path) if stat.S_ISLNK(mode) else Path(path).read_bytes() if stat.S_ISREG(mode) else None
            found[name] = (mode, body)
    return found


def eventually(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return result


def _git_setup(home):
    """All that a test can change to make git create another kind of repo."""
    variables = frozenset(it for it in os.environ.items() if it[0].startswith("GIT_"))
    return shutil.which("git"), (home / ".gitconfig").read_text(), variables


class Box:
    """The process's environment must be `environment(box.home)`; the `box` fixture sees to that.

    Boxes on one filesystem can share a dict as `new_repos`, so that a project is copied from the first one like it.
    """

    def __init__(self, root, forge=GitHub, new_repos=None):
        self.root = Path(root).resolve()
        self.new_repos = {} if new_repos is None else new_repos
        self.home = self.root / "home"
        self.config = self.home / ".config/cleanupd/config.toml"
        self.state = self.home / ".local/state/cleanupd"
        self.ledger = self.state / "ledger.db"
        self.config.parent.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(_GIT_CONFIG)
        self.github = forge()
        self.projects, self._processes = [], []
        self.configure()

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
        self.github.close()

    def configure(self, top="", *, repo="", forge="", grace="0s"):
        """Rewrites the config. `repo` is added to every [[repo]], and `forge` to the [[forge]]."""
        access = f'api_url = "{self.github.url}/graphql"\ntoken_env = "{TOKEN_VARIABLE}"\n{forge}'
        entries = [f"[[repo]]\npath = {json.dumps(str(project.path))}\n{repo}" for project in self.projects]
        parts = [f'grace = "{grace}"', top, f'[[forge]]\nhost = "{HOST}"\nkind = "github"\n{access}', *entries]
        self.config.write_text("\n".join(parts) + "\n")

    def project(self, name="app", **options):
        self.projects.append(Project(self, name, **options))
        self.configure()
        return self.projects[-1]

    def sh(self, script, cwd=None):
        return self.run("bash", "-ec", script, cwd=cwd)

    def run(self, *command, cwd=None):
        done = subprocess.run(command, cwd=cwd or self.root, capture_output=True)
        assert done.returncode == 0, f"{command}\n{os.fsdecode(done.stderr)}"
        return os.fsdecode(done.stdout).strip()

    def spawn(self, command, cwd=None, **options):
        """Ended with the test."""
        self._processes.append(subprocess.Popen(list(map(str, command)), cwd=cwd or self.root, **options))
        return self._processes[-1]

    def report(self, *targets, **options):
        return cleanupd.sweep(targets, **options)

    def sweep(self, *targets, errors=False, **options):
        """The items by target, as a path where it is one. `errors` says whether any is expected."""
        report = self.report(*targets, **options)
        assert bool(report.errors) == errors, report.errors
        return {Path(it.target) if it.target.startswith("/") else it.target: it for it in report.items}

    def reason(self, target, **options):
        """Of a sweep of everything."""
        return self.sweep(**options)[target].reason

    def cli(self, *args, code=0, stdin=None):
        """The command line, in this process."""
        result = CliRunner().invoke(main, list(map(str, args)), stdin, catch_exceptions=False, prog_name="cleanupd")
        assert code is None or result.exit_code == code, result.output
        assert TOKEN not in result.output
        return result

    def json(self, *args, code=0):
        return json.loads(self.cli(*args, "--json", code=code).stdout)


class Project:
    """A primary checkout whose origin is on the box's GitHub."""

    def __init__(self, box, name, ignore_lineage=True, init=""):
        self.box, self.path = box, box.root / "code" / name
        self.hosted = box.github.host(f"team/{name}")
        recipe = (name, ignore_lineage, init, _git_setup(box.home))
        if recipe in box.new_repos:
            self._copy(box.new_repos[recipe])
        else:
            self._create(name, ignore_lineage, init)
            if (self.path / ".git").is_dir():
                box.new_repos[recipe] = {
                    path.relative_to(self.path): (path.stat().st_mode, None if path.is_dir() else path.read_bytes())
                    for path in sorted(self.path.rglob("*"))
                }

    def _create(self, name, ignore_lineage, init):
        (self.path / "lib").mkdir(parents=True)
        (self.path / "lib/core.py").write_text("ANSWER = 42\n")
        (self.path / "README").write_text("An app.\n")
        (self.path / ".gitignore").write_text(".env\nnode_modules/\nvendor/\n" + "docs/lineage/\n" * ignore_lineage)
        self.sh(
            f"git init -q {init}; git add .; git commit -qm Start; git remote add origin git@{HOST}:team/{name}.git;"
            "git update-ref refs/remotes/origin/main HEAD"
        )
        for sample in sorted(self.path.glob(".git/hooks/*.sample"))[1:]:  # one will do, and each would be copied
            sample.unlink()

    def _copy(self, files):
        self.path.mkdir(parents=True, exist_ok=True)
        for name, (mode, body) in files.items():
            (self.path / name).mkdir() if body is None else (self.path / name).write_bytes(body)
            (self.path / name).chmod(mode)
        self.git("update-index", "--refresh")  # the index still describes the originals

    def sh(self, script):
        return self.box.sh(script, self.path)

    def git(self, *args, cwd=None):
        return self.box.run("git", *args, cwd=cwd or self.path)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()

    def worktrees(self):
        lines = self.git("worktree", "list", "--porcelain", "-z").split("\0")
        return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")][1:]

    def worktree(self, branch, start="main", at=None):
        tree = at or self.box.root / "trees" / f"{self.path.name}-{branch.replace('/', '-')}"
        self.git("worktree", "add", "-q", "--no-track", "-b", branch, tree, start)
        return tree

    def commit(self, tree, name, text="more"):
        (tree / name).write_text(f"{text}\n")
        self.git("add", "-f", "--", name, cwd=tree)
        return re.search(r" (\w+)\] Work", self.git("-c", "core.abbrev=no", "commit", "-m", "Work", cwd=tree))[1]

    def open_pr(self, branch, start="main", at=None, **fields):
        """A worktree with one commit, and its PR: `hosted.pulls[-1]`. The first is number 101."""
        tree, number = self.worktree(branch, start, at), 101 + len(self.hosted.pulls)
        commit = self.commit(tree, f"pr{number}.txt")
        self.hosted.pulls.append(PullRequest(number, branch, [commit], **({"state": "OPEN"} | fields)))
        return tree

    def merged(self, branch, **options):
        """As `open_pr`, but merged on the forge."""
        return self.open_pr(branch, state="MERGED", **options)

    def lineage(self, name, issue=None, files=None, checkout=None, stage="active"):
        """`issue` is "open", "closed", or None if the forge is not to know it."""
        folder = (checkout or self.path) / "docs/lineage" / stage / name
        folder.mkdir(parents=True)
        for path, text in ({"001-lld.md": f"The design of {name}\n"} if files is None else files).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(os.fsencode(text))
        if issue:
            self.hosted.issues[int(name.partition("-")[0])] = PAST if issue == "closed" else None
        return folder

    @property
    def done(self):
        return self.path / "docs/lineage/done"

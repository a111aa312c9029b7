"""How the time grows with the number of repos, worktrees, trash entries and commits."""

import os
import random
import subprocess
from functools import partial

import cleanupd
from benchmarks.measuring import SCRIPT, command, fresh_box, in_turn, median_of, peak_memory, project, timed

SWEEP = (SCRIPT, "sweep", "--once")
_TRUNK_COMMITS = 2000
_BRANCHES = 190


def scale():
    """5 repos, 100 worktrees of 20 files and 300 lineage folders; then ten times that."""
    results = []
    for repos in (5, 50):
        with fresh_box() as box:
            for number in range(repos):
                project(box, f"app{number}", files=20, worktrees=20, folders=60)
            box.report(dry_run=True, repos=box.projects[0].path)
            box.github.calls.clear()
            cleaning, requests = command(SCRIPT, "sweep", "--once"), len(box.github.calls)
            results.append((cleaning, median_of(3, SCRIPT, "sweep", "--once")))
            yield f"{repos} repos: cleaning {cleaning:.1f} s in {requests} requests"
            yield f"{repos} repos: nothing to do {results[-1][1]:.1f} s and {peak_memory('sweep', '--once'):.0f} MiB"
    yield "ratios: cleaning {:.1f}, nothing to do {:.1f}".format(
        *(large / small for small, large in zip(*results, strict=True))
    )


def many_worktrees():
    """One repo with 200 worktrees of 20 files, a quarter of them merged; then 2,000."""
    steps = ("sweep --once", "trash compact", "undo --sweep 1")
    results = []
    for number in (200, 2000):
        with fresh_box() as box:
            app, _ = project(box, files=20, worktrees=0)
            for n in range(number):
                app.open_pr(f"topic-{n}", state="OPEN" if n % 4 else "MERGED")
            with open(app.path / ".git/config", "a") as config:
                config.writelines(f'[branch "topic-{n}"]\n\tmerge = refs/heads/topic-{n}\n' for n in range(number))
            box.report(dry_run=True)
            os.sync()
            times = []
            for step, left in zip(steps, (number * 3 // 4, number * 3 // 4, number), strict=True):
                times.append(command(SCRIPT, *step.split()))
                assert len(app.worktrees()) == left
            results.append(times)
    for step, small, large in zip(steps, *results, strict=True):
        yield f"{step}: {large:.1f} s against {small:.1f} s, {large / small:.1f} times"


def parked():
    """A sweep with 10 worktrees and nothing to do: with 1,000 parked entries in the trash, against none."""
    with fresh_box() as box:
        full, _ = project(box, "full", files=1, worktrees=20)
        empty, _ = project(box, "empty", files=1, worktrees=20)
        box.configure('[trash]\ncompact_after = "0s"')
        for hundred in range(10):
            assert cleanupd.park([full.worktree(f"idea-{hundred}-{n}") for n in range(100)]).success
        box.report(), box.report()
        assert len(box.json("status")["parked"]) == 1000
        sweeps = (partial(command, *SWEEP, "--repo", str(app.path)) for app in (full, empty))
        yield in_turn("idle sweep", 15, *sweeps)


def history():
    """Proof from git on 190 worktrees, cut along 2,000 trunk commits. A tenth of them were squashed into it."""
    for proof, files in (("git", 200), ("any", 200), ("git", 20)):
        with fresh_box() as box:
            app = box.project()
            branches = _grow_history(app, files)
            box.configure(f'proof = "{proof}"')
            os.sync()
            cherry = timed(lambda app=app, names=branches: [_cherry(app, name) for name in names])
            first = command(*SWEEP)
            assert len(app.worktrees()) == _BRANCHES * 9 // 10
            yield f'proof = "{proof}", {files} files'
            yield f"  first, against `git cherry`: {first:.2f} s against {cherry:.2f} s, {first / cherry:.2f} times"
            moved = partial(_sweep_after_a_commit, app)
            yield in_turn("  after a trunk commit, against idle", 5, moved, partial(command, *SWEEP))


def _cherry(app, branch):
    subprocess.run(["git", "cherry", "main", branch], cwd=app.path, check=True, stdout=subprocess.DEVNULL)


def _sweep_after_a_commit(app):
    app.sh("echo more >> lib/module1.py; git commit -qam More; git update-ref refs/remotes/origin/main main")
    return command(*SWEEP)


def _grow_history(app, files):
    """Each trunk commit edits one file. Each branch edits one of those too, and half of them add another."""
    chance, texts, stream = random.Random(1), [f"# {n}\n" + "pass\n" * 20 for n in range(files)], []
    marks = iter(range(1, 10**6))

    def commit(ref, changes, start=None):
        mark = next(marks)
        stream.append(
            f"commit {ref}\nmark :{mark}\ncommitter T <t@example.invalid> {1700000000 + mark} +0000\ndata 4\nWork\n"
        )
        stream.append(f"from {start}\n" if start else "")
        stream.extend(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in changes.items())
        return f":{mark}"

    trunk = commit("refs/heads/main", {f"lib/module{n}.py": text for n, text in enumerate(texts)}, "refs/heads/main^0")
    names = []
    for number in range(_TRUNK_COMMITS):
        edited = chance.randrange(files)
        if number % 10 == 0 and len(names) < _BRANCHES:
            names.append(f"topic-{len(names)}")
            changes = {f"lib/module{edited}.py": f"# {names[-1]}\n{texts[edited]}"}
            if len(names) % 2:
                changes[f"lib/{names[-1]}.py"] = "NEW = 1\n"
            commit(f"refs/heads/{names[-1]}", changes, trunk)
            if len(names) % 10 == 0:
                texts[edited] = changes[f"lib/module{edited}.py"]
                commit("refs/heads/main", {"README": f"Before {names[-1]}\n"})
                trunk = commit("refs/heads/main", changes)
                continue
        texts[edited] += f"STEP = {number}\n"
        trunk = commit("refs/heads/main", {f"lib/module{edited}.py": texts[edited]})
    subprocess.run(["git", "fast-import", "--quiet"], cwd=app.path, input="".join(stream), text=True, check=True)
    app.sh("git reset -q --hard; git update-ref refs/remotes/origin/main main")
    for name in names:
        # With the reflog of a branch on which that commit was made, and pushed.
        app.sh(
            f"tip=$(git rev-parse {name}); git branch -f {name} $tip~;"
            f"git update-ref -m 'commit: Work' refs/heads/{name} $tip;"
            f"git update-ref refs/remotes/origin/{name} $tip; git worktree add -q ../../trees/{name} {name}"
        )
    return names

"""Files are planted by hand among builds. After any mix of policies, trims and compactions, each is found again.

PLANTING_SEEDS=200 plays that many games.
"""

import os
import random
from pathlib import Path

import pytest

from tests.observe.scenes import later
from tests.support.builds import PACKAGES, cargo_build, npm_install, pip_install, write
from tests.support.github import PullRequest

pytestmark = pytest.mark.no_cover  # it runs the same lines again and again

# Each cache with its tool, one of the tool's files, and where people put theirs.
BUILDS = {
    "node_modules": (npm_install, "left/package.json", ["left/index.js", "@team/right/lib/fix.js", "mine/index.js"]),
    "lib/node_modules": (npm_install, "left/package.json", ["left/index.js", "notes.md"]),
    "vendor/env": (pip_install, "pyvenv.cfg", [f"{PACKAGES}/six/moves.py", f"{PACKAGES}/mine.py", "bin/run", "a.py"]),
    "vendor/target": (cargo_build, "debug/app", ["deploy/app-keypair.json", "debug/settings.toml", "results.csv"]),
}
ELSEWHERE = [".env", "vendor/.context/plan.md", "notes.txt"]
POLICIES = ['empty = "1d"', 'park = "1d"', 'trim = "1d"']
STEPS = ["build"] * 2 + ["plant"] * 3 + ["sweep"] * 2 + ["trim", "park", "compact", "undo", "merge"]


class Player:
    def __init__(self, app, chance):
        self.app, self.box, self.chance = app, app.box, chance
        self.trees = [app.worktree(name) for name in "abc"]
        self.planted = []  # the worktree, the path and the text of each
        for tree in self.trees:
            npm_install(tree / "node_modules")
            self.put(tree, "node_modules/left/index.js"), self.put(tree, "vendor/.context/plan.md")
            self.build(tree)

    def play(self):
        step, tree = self.chance.choice(STEPS), self.chance.choice(self.trees)
        if step in ("sweep", "compact") or tree.exists():
            getattr(self, step)(tree)
        else:
            self.undo(tree)

    def build(self, tree):
        for cache in self.chance.sample(sorted(BUILDS), 2):
            run, product, _ = BUILDS[cache]
            if not (tree / cache / product).exists():
                run(tree / cache)

    def plant(self, tree):
        built = [cache for cache, (_, product, _) in BUILDS.items() if (tree / cache / product).exists()]
        for path in self.chance.sample([f"{it}/{path}" for it in built for path in BUILDS[it][2]] + ELSEWHERE, 2):
            self.put(tree, path)

    def put(self, tree, path):
        text = f"planted {self.chance.random()}"
        overwritten = (tree / path).exists() and (tree / path).read_text()
        self.planted = [it for it in self.planted if it[2] != overwritten] + [(tree, path, text)]
        write(tree, {path: text})

    def sweep(self, _):
        policies = "\n".join(self.chance.sample(POLICIES, self.chance.randint(1, 3)))
        self.box.configure(f'[idle]\n{policies}\n[trash]\ncompact_after = "{self.chance.choice("09")}d"')
        with later(days=2):
            self.box.sweep()

    def trim(self, tree):
        self.box.cli("trim", tree)

    def park(self, tree):
        self.box.cli("park", tree)

    def compact(self, _):
        self.box.cli("trash", "compact")

    def undo(self, tree):
        if not tree.exists():
            self.box.cli("undo", tree), self.box.cli("release", tree)

    def merge(self, tree):
        pulls, head = self.app.hosted.pulls, self.app.commit(tree, "work.txt", self.chance.random())
        pulls.append(PullRequest(101 + len(pulls), tree.name.removeprefix("app-"), [head]))

    def find(self, tree, path, text):
        """Returns where the file is, going only by what a user can ask."""
        if (tree / path).is_file() and (tree / path).read_text() == text:
            return "in place"
        entries = [entry for entry in self.box.json("trash", "list") if entry["target"] == str(tree)]
        # Those that list the file come first, as `trash get` on another entry of the worktree falls back on them.
        for entry in sorted(entries, key=lambda entry: path not in entry["set_aside"]):
            if self.box.cli("trash", "get", f"action:{entry['action']}", path, code=None).stdout == text:
                return "set aside" if path in entry["set_aside"] else "in the trash"
        return "lost"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLANTING_SEEDS", "3"))))
def test_every_planted_file_is_found_again(app, seed):
    player = Player(app, random.Random(seed))
    for _ in range(20):
        player.play()
    for tree in filter(Path.exists, player.trees):
        player.trim(tree)
    player.compact(None)
    places = {planted: player.find(*planted) for planted in player.planted}
    assert [planted for planted, place in places.items() if place == "lost"] == []
    assert "set aside" in places.values() and len(set(places.values())) > 1, "the run proves too little"
    assert not [tree for tree in player.trees for cache, build in BUILDS.items() if (tree / cache / build[1]).exists()]

"""Draws the picture of `cleanupd browse` from a throwaway box. From the top of the repo: python -m docs.screenshot

It needs the project's `test` extra. Give COLUMNS LINES FILE for another size or file.
"""

import asyncio
import os
import sys
import time
from pathlib import Path

from benchmarks.measuring import MIB, fresh_box
from cleanupd.cli.picker.app import Picker
from cleanupd.config.loading import load_config
from cleanupd.text import to_iso


def fill(box):
    app = box.project("shop")

    def built(add, branch, mebibytes, **fields):
        tree = add(branch, at=box.home / "code" / f"shop-{branch}", **fields)
        (tree / "node_modules").mkdir()
        (tree / "node_modules/bundle.js").write_bytes(os.urandom(MIB) * mebibytes)
        return tree

    built(app.open_pr, "checkout-page", 310)
    built(app.open_pr, "new-search", 96, state="CLOSED")
    built(app.merged, "fix-login", 120)
    box.cli("hold", built(app.worktree, "release-notes", 24))
    dirty = built(app.merged, "invoices", 420, merged_at=to_iso(time.time() - 3 * 86400))
    box.sh("echo more >> lib/core.py; echo todo > notes.md; head -c 90M /dev/urandom > orders.db", dirty)
    app.sh("echo '*.db' >> .git/info/exclude")
    for branch, size in (("retry-experiment", 60), ("dark-mode", 180)):
        app.commit(built(app.worktree, branch, size), "idea.txt")
    box.cli("park", "retry-experiment")
    box.report()


async def draw(size):
    picker = Picker(load_config())
    async with picker.run_test(size=size) as pilot:
        while picker.is_surveying:
            await pilot.pause(0.1)
        return picker.export_screenshot(title="cleanupd browse")


if __name__ == "__main__":
    columns, lines, file = sys.argv[1:] or (104, 24, Path(__file__).with_name("browse.svg"))
    file = Path(file).absolute()
    with fresh_box() as box:
        fill(box)
        os.chdir(box.home)
        file.write_text(asyncio.run(draw((int(columns), int(lines)))))

"""Power cuts, on loop-mounted ext4 images: a copy of an image has only what had reached the disk by then.

The ledger is on a second image. On one alone, each flush would commit every other rename as well, and hide a flush
that is missing. Both are mounted without ext4's own care for files that are replaced by a rename, which XFS lacks too.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager

from tests.recovery.stops import before_each_step

_OPTIONS = "loop,noauto_da_alloc,commit=600"

# Its arguments are a label, and whether the journal is committed first, as ext4 does every 5 s. That keeps every
# rename and no unflushed data, which is the worst that a cut can do to a file.
_CUT = """#!/bin/bash -e
cd {cuts}
if [ "$(cat journal)" = yes ]; then for top in {tops}; do touch $top/bystander; sync $top/bystander; done; fi
last=$(ls -d [0-9]* 2>/dev/null | tail -n 1)
[ "$1" != "the end" ] && [ -n "$last" ] && cmp -s $last/0 {images}/0 && cmp -s $last/1 {images}/1 && exit
new=$(printf %04d $((10#${{last:-0}} + 1)))
mkdir $new; echo "$1" > $new/label; cp --sparse=always {images}/[01] $new
"""
# Git holds its locks while this hook runs, so these are cuts inside git.
_HOOK = """#!/bin/sh
refs=$(cut -d' ' -f3 | xargs)
[ "$1" != prepared ] || {cut} "inside git, with a lock on $refs"
"""
_GIT = """#!/bin/bash
set -- "${{@/#hook.reference-transaction.enabled=*/hook.reference-transaction.enabled=true}}"
exec {git} "${{@/#core.hooksPath=*/core.hooksPath={hooks}}}"
"""


def _sh(script):
    subprocess.run(["bash", "-ec", script], check=True, capture_output=True, cwd="/")


class Disks:
    def __init__(self, place):
        self.images, self.cuts, self.tools = (place / name for name in ("images", "cuts", "tools"))
        self.root = place / "box"
        self.second = self.root / "home/.local"
        for folder in (self.images, self.tools):
            folder.mkdir()
        scripts = {
            "cut-power": _CUT.format(cuts=self.cuts, images=self.images, tops=f"{self.root} {self.second}"),
            "reference-transaction": _HOOK.format(cut=self.tools / "cut-power"),
            "git": _GIT.format(git=shutil.which("git"), hooks=self.tools),
        }
        for name, text in scripts.items():
            (self.tools / name).write_text(text)
            (self.tools / name).chmod(0o755)

    @contextmanager
    def mounted(self):
        options = "-b 4096 -N 2048 -J size=4 -O has_journal,^fast_commit -E lazy_itable_init=0,lazy_journal_init=0"
        _sh(f"cd {self.images}; for image in 0 1; do truncate -s 16M $image; mkfs.ext4 -q {options} $image; done")
        try:
            self._mount()
            yield self
        finally:
            subprocess.run(["umount", "--recursive", "--lazy", self.root], capture_output=True, cwd="/")

    def cuts_in(self, action, journal, every=1):
        """Runs it once, and then reboots into each different state that a cut could have left. Yields its label.

        `every` thins out the steps of our own, but not the cuts inside git or the one at the end.
        """
        shutil.rmtree(self.cuts, ignore_errors=True)
        self.cuts.mkdir()
        (self.cuts / "journal").write_text("yes" if journal else "no")
        _sh(f"sync -f {self.root} {self.second}")
        steps, path = [], os.environ["PATH"]

        def cut(step):
            steps.append(step)
            if len(steps) % every == 0:
                subprocess.run([self.tools / "cut-power", f"step {len(steps)}: {' '.join(step)}"], check=True)

        os.environ["PATH"] = f"{self.tools}:{path}"
        try:
            assert before_each_step(cut, action) == []
        finally:
            os.environ["PATH"] = path
        subprocess.run([self.tools / "cut-power", "the end"], check=True)
        for state in sorted(self.cuts.glob("[0-9]*")):
            _sh(f"umount {self.second} {self.root}; mv {state}/[01] {self.images}")
            self._mount()
            yield (state / "label").read_text().strip()

    def _mount(self):
        for image, top in enumerate((self.root, self.second)):
            _sh(f"mkdir -p {top}; mount -o {_OPTIONS} {self.images}/{image} {top}")

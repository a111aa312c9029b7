import os

import pytest

from cleanupd.system import disk, durable
from cleanupd.system.filesystems import paths_within, read_mounts


@pytest.mark.parametrize("make", ["touch new", "mkdir new", "ln -s nowhere new"])
def test_rename_replaces_nothing(box, make):
    box.sh(f"{make}; {'mkdir' if 'mkdir' in make else 'touch'} old")
    with pytest.raises(FileExistsError):
        durable.move(box.root / "old", box.root / "new")
    assert (box.root / "old").exists()


def test_delete_follows_no_symlink(box):
    box.sh("mkdir -p kept tree/a; echo mine > kept/file; echo x > tree/a/b; ln -s ../kept tree/link; ln -s kept link")
    box.sh("chmod 0 tree/a; chmod 500 tree")
    assert disk.delete(box.root / "tree").freed > 0 and disk.delete(box.root / "tree").freed == 0
    disk.delete(box.root / "link")
    assert (sorted(os.listdir(box.root)), box.sh("cat kept/file")) == (["home", "kept"], "mine")


def test_mounts_within_a_directory_are_matched_by_whole_names(box):
    box.sh("mkdir tree; ln -s tree link")
    mounts = [f"{box.root}/{name}" for name in ("tree", "tree/a", "tree2", "")]
    assert paths_within(box.root / "link", mounts) == [".", "a"]
    assert "/proc" in read_mounts()

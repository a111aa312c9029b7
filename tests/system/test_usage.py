import os

from cleanupd.system import disk
from cleanupd.system.concurrency import map_parallel_io
from cleanupd.system.usage import measure

MIB = 1 << 20


def test_measure_foresees_what_deleting_frees(box):
    box.sh(
        "mkdir -p tree/{cache,nested}; big() { head -c $1M /dev/zero > $2; };"
        "big 1 tree/cache/twice; ln tree/cache/{twice,again}; big 2 tree/both; ln tree/both tree/cache;"
        "big 4 store; ln store tree/cache; big 8 tree/nested/x; ln -s ../store tree/link; truncate -s 1G tree/sparse"
    )
    tree = box.root / "tree"
    usage = measure(tree, caches=["cache"], skip=["nested"])
    assert [amount // MIB for amount in (usage.bytes, usage.cache_bytes, usage.shared_bytes)] == [3, 1, 4]
    box.sh("mv tree/nested .")
    assert disk.delete(tree / "cache").freed == usage.cache_bytes
    assert disk.delete(tree).freed == usage.bytes - usage.cache_bytes


def test_files_that_two_deletions_share_are_counted_once(box):
    box.sh("mkdir a; for n in $(seq 400); do echo x > a/$n; done; cp -al a b")
    both = measure(box.root / "a", also_deleted=[box.root / "b"]).bytes
    assert sum(it.freed for it in map_parallel_io(disk.delete, [box.root / "a", box.root / "b"])) == both


def test_newest_write_is_neither_gits_nor_a_time_to_come(box):
    box.sh("mkdir tree; touch tree/{.git,a}; ln tree/a link; touch -d @1000 tree tree/a")
    assert measure(box.root / "tree").newest == 1000
    box.sh("touch -d tomorrow tree/a")
    assert measure(box.root / "tree").newest == os.stat(box.root / "tree/a").st_ctime


def test_file_that_was_overwritten_with_an_old_time_is_a_new_write(box):
    box.sh("mkdir tree; echo new > source; touch tree/a; touch -d @1000 tree source; cp -a source tree/a")
    assert measure(box.root / "tree").newest == os.stat(box.root / "tree/a").st_ctime

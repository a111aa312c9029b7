import pytest

from tests.observe.scenes import check_reasons, items_of, later, unshared
from tests.support.box import contents
from tests.support.users import run_obeying_modes


def test_other_repo_inside_keeps_a_worktree(box, app):
    app.sh("mkdir -p fixture/{objects,refs}; touch fixture/{HEAD,objects/x,refs/x}; git add .; git commit -qm Fixture")
    box.sh("git init -q elsewhere")
    check_reasons(
        app,
        {
            "untracked": ("git init -q other", "nested-repo"),
            "in-ignored": ("git init -q vendor/a/b", "nested-repo"),
            "in-cache": ("git init -q node_modules/linked", "nested-repo"),
            "in-tracked": ("git init -q lib", "nested-repo"),
            "bare": ("git init -q --bare vendor/store", "nested-repo"),
            "worktree": ("git worktree add -q --detach vendor/inner", "nested-repo"),
            "worktree-without-pointer": ("git worktree add -q --detach vendor/x; rm vendor/x/.git", "nested-repo"),
            "replaced": ("rm .git; git init -q", "nested-repo"),
            "deleted-worktree": ("git worktree add -q --detach vendor/y; rm -r vendor/y", "merged"),
            "link-to-a-repo": (f"mkdir vendor; ln -s {box.root}/elsewhere vendor/link", "merged"),
            "file-named-head": ("mkdir vendor; touch vendor/HEAD", "merged"),
            "now-a-symlink": ('mv "$PWD" "$PWD-real"; ln -s "$PWD-real" "$PWD"', "mount"),
            "now-a-file": ('rm -r "$PWD"; echo mine > "$PWD"', "dirty"),
            "no-pointer": ("rm .git", "dirty"),
        },
    )


def test_worktree_inside_a_worktree_goes_first(box, app):
    outer = app.merged("outer")
    inner = app.merged("inner", at=outer / "vendor/inner")
    assert [item.reason for item in map(box.sweep().get, (outer, inner))] == ["nested-repo", "merged"]
    assert box.reason(outer) == "merged"


def test_mount_keeps_a_worktree_or_lineage_folder(box, app):
    inside, over, itself, beside = map(app.merged, ("inside", "over", "itself", "in"))
    folder = app.lineage("7-lld", "closed")
    box.sh(f"mkdir -p data '{inside}/vendor/my data' {folder}/data; git init -q data/repo; echo mine > data/file")
    before = contents(box.root / "data")
    output = unshared(
        box,
        "-rm",
        f"mount --bind data '{inside}/vendor/my data'; mount -t tmpfs none {over}; mount --bind {itself} {itself};"
        f"mount --bind data {folder}/data; $CLEANUPD sweep --once --json; true",
    )
    items = items_of(output)
    assert [items[path]["reason"] for path in (inside, over, itself, folder, beside)] == ["mount"] * 4 + ["merged"]
    assert "vendor/my data is a mount" in items[inside]["detail"]
    assert contents(box.root / "data") == before


def test_directory_that_cannot_be_read_keeps_a_worktree(box, app):
    tree = app.merged("a")
    box.sh("mkdir -p vendor/shut; chmod 0 vendor/shut", tree)
    item = items_of(run_obeying_modes("sweep", "--once", "--json").stdout)[tree]
    (tree / "vendor/shut").chmod(0o755)
    assert item["reason"] == "dirty" and "vendor/shut cannot be read" in item["detail"]


@pytest.fixture
def big(box, app):
    """A repo made in `node_modules/deep` is seen only by a walk."""
    tree = app.merged("big")
    box.sh("mkdir -p node_modules/deep; touch node_modules/deep/{1..1100}", tree)
    return tree


def test_big_blocked_worktree_is_walked_once_a_day(box, big):
    (big / "notes").touch()
    assert box.reason(big) == "dirty"
    box.sh("git init -q node_modules/deep/repo", big)
    assert box.reason(big) == "dirty"
    assert "node_modules/deep/repo" in box.cli("why", big).stdout
    with later(hours=25):
        assert box.reason(big) == "nested-repo"


def test_big_worktree_is_walked_again_when_what_kept_it_is_gone(box, big):
    box.sh("git init -q node_modules/deep/repo; touch lib/notes", big)
    assert box.reason(big) == "nested-repo"
    box.sh("rm -rf node_modules/deep/repo", big)
    assert box.reason(big) == "dirty"
    box.sh("git init -q node_modules/deep/repo; rm lib/notes", big)
    assert box.reason(big, dry_run=True) == "nested-repo"


def test_repo_that_appears_after_the_last_walk_is_still_not_removed(box, big):
    box.configure('[hooks]\nbefore_remove = ["false"]')
    assert box.reason(big) == "hook-failed"
    box.sh("git init -q node_modules/deep/repo", big)
    box.configure()
    assert box.reason(big) == "nested-repo"
    assert (big / "node_modules/deep/repo/.git").is_dir()
    assert box.reason(big, dry_run=True) == "nested-repo"

"""What counts as a cache, in trimming and compacting alike."""

import os

import pytest

from cleanupd.trash import store
from tests.observe.scenes import entries_of, unshared
from tests.support.box import contents

TAG = "Signature: 8a477f597d28d172789f06886806bc55"
# Each script finds the directory `it` made, with a file `x`.
CACHES = {
    "node_modules": "true",
    "lib/__pycache__": "echo __pycache__ > lib/.gitignore; git add lib; git commit -qm Ignore",
    "vendor/target": f"printf '{TAG}\\r\\n# a comment' > $it/CACHEDIR.TAG",
    "vendor/env": "echo 'home = /usr/bin' > $it/pyvenv.cfg; mkdir $it/bin; mv $it/x $it/bin/python",
    "venv": "echo '*' > $it/.gitignore; mv $it/x $it/pyvenv.cfg",
    "uv/node_modules": "touch $it/.git $it/HEAD",
    "shut/node_modules": "chmod 555 $it",
}
NO_CACHES = {
    "vendor/dist": "true",
    "vendor/wrong-tag": "echo Signature: 0 > $it/CACHEDIR.TAG",
    "vendor/linked-mark": "ln -s x $it/pyvenv.cfg",
    "unignored": "touch $it/pyvenv.cfg",
    "tracked/node_modules": "mkdir -p $it/a/node_modules; git add -f $it/x; git commit -qm Vendored",
    "staged/node_modules": "git add -f $it/x",
    "partly/.venv": "echo x > partly/.gitignore; touch $it/mine",
    "with-repo/node_modules": "mkdir -p $it/a/node_modules; git init -q $it/linked",
    "is-repo/node_modules": "git init -q $it",
    "vendor/repo/node_modules": "git init -q vendor/repo",
    "vendor/worktree/node_modules": "rm -r $it; git worktree add -q --detach vendor/worktree; mkdir $it; touch $it/x",
    "docs/lineage/active/7-lld/node_modules": "true",
}


def make(box, tree, scripts):
    for path, script in scripts.items():
        box.sh(f"it={path}; mkdir -p $it; echo built > $it/x; {script}", tree)


def test_trim_takes_every_cache_and_nothing_else(box, app):
    tree = app.open_pr("a")
    make(box, tree, NO_CACHES)
    box.sh("mkdir -p shared/node_modules; touch shared/node_modules/x")
    box.sh(f"ln -s {box.root}/shared vendor/out; ln -s {box.root}/shared/node_modules vendor/node_modules", tree)
    make(box, tree, CACHES)
    expected = {
        name: it for name, it in contents(tree).items() if not f"{name}/".startswith(tuple(f"{c}/" for c in CACHES))
    }
    warning = box.cli("trim", tree).stderr
    assert contents(tree) == expected and (box.root / "shared/node_modules/x").exists()
    assert "is-repo/node_modules is a repo" in warning and "git does not ignore all of it" in warning


@pytest.mark.parametrize("detect", [True, False])
def test_compacting_knows_caches_by_their_marks_as_they_were_at_the_removal(box, app, detect):
    box.configure(f"[trash]\ndetect_caches = {str(detect).lower()}")
    tree, marked = app.merged("a"), ("vendor/target", "vendor/env", "venv")
    make(box, tree, {path: CACHES[path] for path in ("node_modules", *marked)})
    box.sweep()
    box.configure(f"[trash]\ndetect_caches = {str(not detect).lower()}")
    box.cli("trash", "compact"), box.cli("undo", tree)
    assert [(tree / path).exists() for path in ("node_modules", *marked)] == [False, *[not detect] * 3]


def test_lineage_is_no_cache_whatever_the_config_says(box, app):
    box.configure('[trash]\ncaches = ["docs", "*.md"]')
    folder = app.lineage("7-lld", checkout=(tree := app.open_pr("a")))
    assert "docs is not a cache" in box.cli("trim", tree).stderr and (folder / "001-lld.md").exists()


def test_caches_of_a_submodule_go_and_its_tracked_files_stay(box, app):
    box.sh(
        "git init -q sub; cd sub; mkdir .tox; touch .tox/x; echo node_modules > .gitignore; git add .; git commit -qm S"
    )
    tree = app.open_pr("a")
    box.sh(f"git submodule -q add {box.root}/sub; mkdir sub/node_modules; touch sub/node_modules/x", tree)
    box.cli("trim", tree)
    assert sorted(os.listdir(tree / "sub")) == [".git", ".gitignore", ".tox"]
    box.sh("rm sub/.git; echo edited > sub/.tox/x", tree)
    box.cli("trim", tree), box.cli("park", tree), box.cli("trash", "compact"), box.cli("undo", tree)
    assert (tree / "sub/.tox/x").read_text() == "edited\n"


def test_empty_submodule_whose_directory_compacting_took_comes_back(box, app):
    tree = app.open_pr("a")
    box.sh("mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm Sub", tree)
    (tree / "sub/x.pyc").touch()
    box.cli("park", tree)
    store.amend(store.load(entries_of(app)[0]), caches=("sub/x.pyc",))  # as 0.1 would have had it
    box.cli("trash", "compact")
    box.cli("undo", tree)
    assert box.sh("git status --porcelain; ls -d sub", tree) == "sub"


def test_cache_with_a_mount_stays(box, app):
    tree = app.open_pr("a")
    box.sh(f"mkdir -p data {tree}/{{a,b,c}}/node_modules/in; touch data/mine")
    mounts = f"mount --bind data {tree}/a/node_modules/in; mount --bind data {tree}/b/node_modules"
    unshared(box, "-rm", f"{mounts}; $CLEANUPD trim {tree}; true")
    assert [(tree / name / "node_modules").exists() for name in "abc"] == [True, True, False]
    assert os.listdir(box.root / "data") == ["mine"]

"""`proof = "git"`. Each branch has files of its own, so that one dry run can judge several."""

import logging
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest

from cleanupd.forges.landings import Landings
from cleanupd.git.merge_detection import find_landing
from cleanupd.git.merge_prefilter import prefilter_tips
from cleanupd.git.run import Git
from cleanupd.model.state import Memos
from tests.support.box import contents

LINES = "".join(f"line {number}\n" for number in range(30))
SHELL = """
save() { git add -A; git commit -q --allow-empty -m "${1:-Work}"; }
put() { echo "${2:-text}" > $1; save "Put $1"; }
squash() { git merge -q --squash $1; git commit -qm "Squash $1"; }
"""


@pytest.fixture
def app(box):
    project = box.project()
    box.configure(repo='proof = "git"')
    return project


def on(app, branch, script):
    """Runs the script in that branch's worktree, which it adds if need be."""
    tree = app.path if branch == "main" else app.box.root / "trees" / f"app-{branch}"
    return app.box.sh(SHELL + script, tree if tree.exists() else app.worktree(branch))


def start_with(app, *names):
    for name in names:
        (app.path / name).write_text(f"{name}\n{LINES}")
    on(app, "main", "save")


def verdicts(box, **options):
    return {tree.name.removeprefix("app-"): it.reason for tree, it in box.sweep(dry_run=True, **options).items()}


def test_merges_rebases_and_squashes_go(box, app):
    branches = ("forward", "merge", "squash", "rebase", "scattered")
    for branch in branches:
        on(app, branch, f"put {branch}-1; put {branch}-2")
    on(app, "main", "git merge -q forward; git merge -q --no-edit merge; squash squash; git cherry-pick ..rebase")
    on(app, "main", "git cherry-pick scattered~; put between; git cherry-pick scattered")
    on(app, "main", "for name in *-1 *-2; do echo rewritten > $name; done; save")
    assert {item.outcome for item in box.sweep().values()} == {"done"}
    assert (app.branches(), box.github.calls) == (["main"], [])


def test_branch_needs_commits_of_its_own(box, app):
    on(app, "fresh", "true"), on(app, "forwarded", "true"), on(app, "merging", "true"), on(app, "picking", "true")
    on(app, "main", "put newer")
    on(app, "forwarded", "git merge -q main")
    on(app, "merging", "git merge -q --no-ff --no-edit main")
    on(app, "picking", "git cherry-pick --ff main")
    assert verdicts(box) == dict.fromkeys(("fresh", "forwarded", "merging", "picking"), "no-pr")


def test_work_that_a_branch_dropped_is_not_merged(box, app):
    on(app, "reset", "put a; git reset -q --hard main")
    on(app, "dropped", "put b; GIT_SEQUENCE_EDITOR='sed -i s/^pick/drop/' git rebase -qi main")
    on(app, "undone", "put c; git revert --no-edit HEAD")
    on(app, "side", "put d")
    on(app, "swallowed", "git merge -q --no-ff --no-edit -s ours side")
    assert verdicts(box) == dict.fromkeys(("reset", "dropped", "undone", "side", "swallowed"), "unmerged-commits")


def test_branch_that_was_synced_after_it_landed(box, app):
    syncs = {"reset": "reset -q --hard main", "rebase": "rebase -q main", "merge": "merge -q --no-edit main"}
    for branch in (*syncs, "rebased-first"):
        on(app, branch, f"put {branch}")
    on(app, "main", "put newer; squash reset; squash rebase; squash merge")
    on(app, "rebased-first", "git rebase -q main"), on(app, "main", "git merge -q rebased-first")
    for branch, sync in syncs.items():
        on(app, branch, f"git {sync}")
    assert verdicts(box) == dict.fromkeys((*syncs, "rebased-first"), "merged")


def test_near_matches_stay(box, app):
    start_with(app, "elsewhere", "conflict")
    changes = {  # on the branch, and in the trunk
        "spaces": ("put spaces 'a  b'", "put spaces 'a b'"),
        "line-end": ("printf 'a\\r\\n' > line-end; save", "put line-end a"),
        "mode": ("echo text > mode; chmod +x mode; save", "put mode"),
        "binary": ("printf '\\0a' > binary; save", "printf '\\0b' > binary; save"),
        "elsewhere": ("sed -i '3a new' elsewhere; save", "sed -i '20a new' elsewhere; save"),
        "conflict": ("sed -i 3cmine conflict; save", "sed -i 3ctheirs conflict; save"),
        "half": ("put half-1; put half-2", "git cherry-pick -x half~"),
    }
    for branch, (own, _) in changes.items():
        on(app, branch, own)
    on(app, "main", "put newer;" + ";".join(trunks for _, trunks in changes.values()))
    assert verdicts(box) == dict.fromkeys(changes, "unmerged-commits")


def test_same_patches_in_another_place_stay(box, app):
    block = "a\nb\nc\nd\ne\nf\ng\nh\n"
    (app.path / "twins").write_text(f"top\n{block * 2}end\n")
    on(app, "main", "save")
    on(app, "a", "sed -i '5a new' twins; save; put other")
    on(app, "main", "sed -i '13a new' twins; save; put other")
    assert verdicts(box) == {"a": "unmerged-commits"}


def test_commits_after_the_landing_stay(box, app):
    later = {"more": "put more-3", "empty": "save", "revert": "git revert --no-edit HEAD"}
    for branch in later:
        on(app, branch, f"put {branch}-1; put {branch}-2")
    on(app, "main", "put newer; squash more; squash empty; git cherry-pick ..revert")
    for branch, script in later.items():
        on(app, branch, script)
    assert verdicts(box) == dict.fromkeys(later, "unmerged-commits")


def test_merge_driver_cannot_make_a_change_look_merged(box, app):
    start_with(app, "driven")
    app.sh(f"git config merge.ours.driver 'touch {box.root}/ran'; echo 'driven merge=ours' > .git/info/attributes")
    on(app, "a", "sed -i 3cmine driven; echo text > other; save")
    on(app, "main", "sed -i 3ctheirs driven; save; put other")
    assert verdicts(box) == {"a": "unmerged-commits"} and not (box.root / "ran").exists()


def test_landings_that_the_changed_paths_alone_do_not_show(box, app):
    start_with(app, "old-name")
    on(app, "renamed", "sed -i 3cmine old-name; save")
    on(app, "scaffold", "put scaffold; put kept; git rm -q scaffold; echo more >> README; save")
    on(app, "tidied", "put junk; put useful; git rm -q junk; echo x > x; save; git rm -q x; save")
    on(app, "wide", "for n in $(seq 250); do echo $n > wide-$n; done; save")
    on(app, "main", "git mv old-name interim; save; git mv interim new-name; save")
    on(app, "main", "squash renamed; git cherry-pick ..scaffold; git cherry-pick ..tidied; squash wide")
    assert verdicts(box) == dict.fromkeys(("renamed", "scaffold", "tidied", "wide"), "merged")


def add_commits(app, changes):
    """To main, one for each path and text."""
    head = "commit refs/heads/main\ncommitter Tester <tester@example.invalid> 1700000000 +0000\ndata 4\nEdit\n"
    parents = ["from refs/heads/main^0\n", *[""] * (len(changes) - 1)]
    stream = "".join(
        f"{head}{parent}M 100644 inline {path}\ndata {len(text)}\n{text}\n"
        for parent, (path, text) in zip(parents, changes, strict=True)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=app.path, input=stream, text=True, check=True)
    app.sh("git reset -q --hard")


def test_landing_hundreds_of_commits_back_is_found_without_writing_to_the_repo(box, app):
    start_with(app, "shared")
    on(app, "squash", "sed -i 3cfirst shared; save; sed -i 3csecond shared; save")
    on(app, "rebase", "sed -i 12cfirst shared; save; sed -i 12csecond shared; save")
    on(app, "unmerged", "sed -i 20cnever shared; save")
    add_commits(app, [("shared", f"shared\n{LINES}tail {number}\n") for number in range(70)])
    on(app, "main", "squash squash; git cherry-pick rebase~ rebase")
    add_commits(app, [("other" if number % 8 else "shared", f"rewritten {number}\n") for number in range(400)])
    before = contents(app.path / ".git")
    assert verdicts(box) == {"squash": "merged", "rebase": "merged", "unmerged": "unmerged-commits"}
    assert contents(app.path / ".git") == before


def test_remote_trunk_counts_but_a_feature_branch_or_unrelated_trunk_does_not(box, app):
    on(app, "pushed", "put a; git update-ref refs/remotes/origin/main HEAD")
    on(app, "stacked", "put b; git branch feature; git update-ref refs/remotes/origin/stacked HEAD")
    app.sh("git branch release/1 $(git commit-tree -m Unrelated stacked^{tree})")
    assert verdicts(box) == {"pushed": "merged", "stacked": "unmerged-commits"}


def test_grace_starts_with_the_merge_into_the_trunk(box, app):
    on(app, "lower", "put a")
    app.sh("git branch upper $(git commit-tree -p lower -m Upper lower^{tree})")
    on(app, "main", "GIT_COMMITTER_DATE=2090-01-01T00:00:00Z git merge -q --no-ff --no-edit upper; put later")
    box.configure(repo='proof = "git"', grace="1h")
    (item,) = box.report().items
    assert item.reason == "recent" and item.detail.startswith("merged")


def test_history_is_searched_again_only_when_a_commit_changes(box, app, caplog):
    on(app, "a", "put a"), on(app, "main", "put b"), app.lineage("7-lld")
    caplog.set_level(logging.DEBUG, "cleanupd.git.run")

    def searches():
        caplog.clear()
        reasons = {item.reason for item in box.report().items}
        return reasons, {"merge-base", "rev-list", "diff-tree", "log"} & set(caplog.text.split())

    assert searches() == ({"unmerged-commits", "issue-open"}, {"merge-base", "rev-list", "diff-tree", "log"})
    assert searches() == ({"unmerged-commits", "issue-open"}, set())
    on(app, "main", "git merge -q --squash a; save 'Closes #7'")
    assert searches()[0] == {"merged", "issue-closed"}


def test_new_trunk_commit_is_searched_only_for_the_branches_that_it_could_be(box, app, caplog):
    start_with(app, "shared", "old-name")
    on(app, "own-file", "put own"), on(app, "shares", "sed -i 3cmine shared; put more")
    on(app, "renamed", "sed -i 3cmine old-name; save")
    on(app, "main", "git mv old-name new-name; put beside")
    assert set(verdicts(box).values()) == {"unmerged-commits"}
    caplog.set_level(logging.DEBUG, "cleanupd.git.run")

    def after(script):
        on(app, "main", script)
        caplog.clear()
        merged = {name for name, reason in verdicts(box).items() if reason == "merged"}
        return merged, caplog.text.count(" merge-base ")

    assert after("echo a >> shared; put other") == (set(), 0)
    assert after("echo b >> shared; save") == (set(), 1)
    assert after("squash renamed") == ({"renamed"}, 1)
    assert after("git merge -q --no-edit own-file") == ({"renamed", "own-file"}, 1)
    assert after("put later") == ({"renamed", "own-file"}, 0)
    assert after("git reset -q --hard HEAD~3; put rewritten")[0] == set()


def test_trunk_that_moves_adds_no_memo(box, app):
    box.configure(repo='proof = "any"')
    on(app, "a", "put a"), app.lineage("7-lld", "open")
    sizes = set()
    for number in range(3):
        on(app, "main", f"put file-{number}; git update-ref refs/remotes/origin/main main")
        box.sweep()
        with closing(sqlite3.connect(box.ledger)) as ledger:
            sizes.update(ledger.execute("SELECT count(*) FROM memos").fetchone())
    assert len(sizes) == 1 and sizes != {0}


def test_history_too_long_to_sift_is_searched_branch_by_branch(box, app, monkeypatch):
    monkeypatch.setattr("cleanupd.git.merge_prefilter.MOST_COMMITS", 2)
    on(app, "a", "put a"), on(app, "b", "put b"), on(app, "main", "put c; put d; squash a")
    assert verdicts(box) == {"a": "merged", "b": "unmerged-commits"}
    on(app, "main", "squash b")
    assert verdicts(box) == {"a": "merged", "b": "merged"}


@pytest.mark.parametrize("seed", range(2))
def test_sifting_step_by_step_finds_what_a_whole_search_does(box, app, seed):
    chance, git, memos = random.Random(seed), Git().at(app.path / ".git"), Memos()
    start_with(app, "a", "b", "c")
    branches, outcomes = [], set()
    for step in range(10):
        edit = f'sed -i {chance.randint(2, 30)}c{step}-$RANDOM "$(ls [abc]* | sed -n {chance.randint(1, 3)}p)"; save'
        branches.append(f"topic-{step}")
        own = chance.choice([edit, f"{edit}; put new-{step}", f"put new-{step}; {edit}; {edit}"])
        on(app, "main", f"RANDOM={step}; git switch -qc topic-{step}; {own}; git switch -q main")
        other = chance.choice(branches)
        moves = [edit, f"git mv c* c{step}; put beside-{step}", f"squash {other}", f"git cherry-pick ..{other}"]
        moves += [f"git merge -q --no-edit {other}", f"git switch -q {other} && git merge -q --no-edit main"]
        for move in chance.sample(moves, 2):
            on(app, "main", f"({move}) || git reset -q --hard; git cherry-pick --quit; git switch -q main")
        trunk, *tips = app.sh(f"git rev-parse main {' '.join(branches)}").split()
        found = Landings(git, app.path / ".git", memos, [("main", trunk)]).of(tips)
        for tip in tips:
            sifted = found[tip]
            whole = find_landing(git, app.path / ".git", tip, "main", trunk)
            assert (sifted and sifted.by_ancestry) == (whole and whole.by_ancestry)
        outcomes |= {landing is None for landing in found.values()}
    assert outcomes == {True, False}


def test_unreadable_history_is_an_error_and_is_not_remembered(box, app):
    tree = on(app, "a", "put a; git rev-parse HEAD^{tree}")
    on(app, "main", "put b; squash a")
    stored = app.path / ".git/objects" / tree[:2] / tree[2:]
    stored.rename(box.root / "aside")
    assert verdicts(box, errors=True) == {"a": "forge-unknown"}
    (box.root / "aside").rename(stored)
    assert verdicts(box) == {"a": "merged"}


def test_squash_that_a_shallow_clone_hid_is_found_once_it_is_deepened(box, app):
    on(app, "a", "put a")
    on(app, "main", "put x; squash a; put y; git rev-parse main > .git/shallow")
    assert [item.reason for item in box.sweep().values()] == ["unmerged-commits"]
    app.sh("rm .git/shallow")
    assert verdicts(box) == {"a": "merged"}


def test_squash_that_followed_a_renamed_directory_is_found(box, app):
    app.sh("git config merge.directoryRenames true")
    on(app, "a", "echo more >> lib/core.py; put lib/new.py")
    on(app, "main", "git mv lib src; save; squash a")
    assert verdicts(box) == {"a": "merged"}


def test_any_error_in_reading_one_history_leaves_the_other_repos_their_answers(box, app, monkeypatch):
    other = box.project("other")
    box.configure(repo='proof = "git"')
    ours, theirs = app.open_pr("a"), other.open_pr("b")

    def sift_unless_ours(git, *arguments):
        if git.place == Git().at(app.path / ".git").place:
            raise OSError("git could not be forked")
        return prefilter_tips(git, *arguments)

    monkeypatch.setattr("cleanupd.forges.landings.prefilter_tips", sift_unless_ours)
    items = box.sweep(errors=True)
    assert (items[ours].reason, items[theirs].reason) == ("forge-unknown", "unmerged-commits")

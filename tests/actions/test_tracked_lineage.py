import pytest

from cleanupd.workflow import cleanup
from tests.support.box import contents
from tests.support.github import PullRequest

SUMMARIES = ("learning-summary.json", "learning-summary.md")


def tracking(box, mode, ignored=False):
    app = box.project(ignore_lineage=ignored)
    folder = app.lineage("7-lld", "closed")
    app.sh("git add -f docs; git commit -qm Lineage; echo staged >> README; git add README; echo more >> README")
    box.configure(f'[lineage]\ntracked = "{mode}"')
    return app, folder


def committed(app):
    return app.sh("git ls-tree -r --name-only HEAD docs").replace("docs/lineage/", "").split("\n")


def test_move_leaves_the_index_and_prints_a_command_that_commits_only_the_move(box):
    app, _ = tracking(box, "move")
    before = app.sh("git ls-files --stage; git rev-parse HEAD")
    (command,) = box.report().to_commit
    assert app.sh("git ls-files --stage; git rev-parse HEAD") == before
    assert box.report().to_commit == () and command in box.cli("status").stdout
    box.sh(command)
    assert committed(app) == [f"done/7-lld/{name}" for name in ("001-lld.md", *SUMMARIES)]
    assert app.sh("git status --porcelain") == "MM README"
    box.sweep()
    assert "commit-lineage" not in box.cli("status").stdout


@pytest.mark.parametrize("mode", ["move", "commit"])
def test_tracked_files_stay_tracked_and_ignored_ones_stay_out(box, mode):
    app = box.project(ignore_lineage=False)
    app.lineage("7-a b", "closed", {"kept.log": "1", "deleted.md": "2"})
    app.lineage("8-secret", "closed", {"kept.md": "3"})
    app.sh("git add docs; printf '*.log\\n*-secret/\\n' >> .gitignore; git commit -qam Lineage")
    app.sh("cd docs/lineage/active; rm 7*/deleted.md; touch '7-a b'/{new.md,.env} 8-secret/token")
    box.configure(f'[lineage]\ntracked = "{mode}"')
    for command in box.report().to_commit:
        box.sh(command)
    in_7 = [f"done/7-a b/{name}" for name in ("kept.log", *SUMMARIES, "new.md")]
    assert (committed(app), app.sh("git status --porcelain")) == ([*in_7, "done/8-secret/kept.md"], "")


def test_printed_command_works_where_all_lineage_is_ignored(box):
    app, _ = tracking(box, "move", ignored=True)
    box.sh(*box.report().to_commit)
    assert committed(app) == ["done/7-lld/001-lld.md"]


def test_commit_takes_only_the_move_and_leaves_staged_work(box):
    app, _ = tracking(box, "commit")
    untracked = app.lineage("8-lld", "closed")
    assert box.report().to_commit == () and not untracked.exists()
    assert committed(app) == [f"done/7-lld/{name}" for name in ("001-lld.md", *SUMMARIES)]
    assert app.sh("git status --porcelain") == "MM README\n?? docs/lineage/done/8-lld/"
    assert app.sh("git log --format=%s origin/main..main") == "Archive finished lineage\nLineage"


def test_commit_that_fails_leaves_nothing_staged_and_waits_for_the_trunk(box):
    app, folder = tracking(box, "commit")
    app.sh("git config commit.gpgSign true; git config gpg.program false")
    assert "is not committed yet" in box.report().errors[0] and not folder.exists()
    assert app.sh("git diff --cached --name-only") == "README"
    for away, back in (("git checkout -qb side", "git checkout -q main"), ("git bisect start", "git bisect reset")):
        app.sh(f"git config commit.gpgSign false; {away}")
        box.sweep()
        assert committed(app) == ["active/7-lld/001-lld.md"]
        app.sh(back)
    box.sweep()
    assert committed(app)[0] == "done/7-lld/001-lld.md"


def test_new_folder_at_the_old_place_is_not_committed_as_the_move(box):
    app, _ = tracking(box, "move")
    box.sweep()
    app.lineage("7-lld", "open", {"001-lld.md": "Reopened"})
    box.configure('[lineage]\ntracked = "commit"')
    box.sweep()
    assert committed(app) == ["active/7-lld/001-lld.md"]


def test_folder_that_was_only_staged_needs_no_commit_of_its_old_place(box):
    app = box.project(ignore_lineage=False)
    app.lineage("7-lld", "closed")
    app.sh("git add docs")
    box.configure('[lineage]\ntracked = "commit"')
    box.sweep()
    assert (committed(app)[0], app.sh("git status --porcelain")) == ("done/7-lld/001-lld.md", "")


@pytest.mark.parametrize(
    ("mode", "script", "cause"),
    [
        ("skip", ":", "skip"),
        ("skip", "git rm -rq --cached docs", "skip"),
        ("move", "git checkout -qb side", "off its trunk"),
        ("commit", "git checkout -q --detach", "off its trunk"),
        ("move", "git bisect start", "bisect"),
    ],
)
def test_tracked_folder_stays_while_git_is_in_the_way(box, mode, script, cause):
    app, folder = tracking(box, mode)
    untracked = app.lineage("7-lld-n1", "closed")
    app.sh(script)
    item = box.sweep()[folder]
    assert (item.reason, cause in item.detail, folder.exists(), untracked.exists()) == ("tracked", True, True, False)


def test_folder_tracked_in_a_linked_worktree_is_only_copied_and_only_once(box, app):
    tree = app.worktree("a")
    app.lineage("7-testing", checkout=tree)
    box.sh("git add -f docs; git commit -qm Lineage", tree)
    for _ in range(2):
        result = cleanup({"issue_number": 7, "repo_root": str(tree)})
        assert result["learning_summary_path"] == str(app.done / "7-testing/learning-summary.md")
    assert (box.sh("git status --porcelain", tree), len(list(app.done.iterdir()))) == ("", 1)


def test_commit_waits_while_a_version_exists_only_in_the_index(box):
    app = box.project(ignore_lineage=False)
    file = app.lineage("7-lld", "closed") / "001-lld.md"
    app.sh(f"git add .; git commit -qm Lineage; echo staged > {file}; git add .; echo edited > {file}")
    box.configure('[lineage]\ntracked = "commit"')
    assert len(box.report().to_commit) == 1
    assert "only copy" in box.cli("commit-lineage", code=1).stderr
    assert app.sh("git show :docs/lineage/active/7-lld/001-lld.md") == "staged"
    app.sh("git commit -qm Staged"), box.cli("commit-lineage")
    assert app.sh("git show HEAD:docs/lineage/done/7-lld/001-lld.md") == "edited"


def test_folder_that_an_inner_repo_tracks_stays(box, app):
    tracked = app.lineage("7-lld", "closed")
    app.sh("cd docs; git init -q; git add .; git commit -qm Lineage")
    untracked = app.lineage("8-lld", "closed")
    items = box.sweep()
    assert (items[tracked].reason, items[untracked].outcome) == ("tracked", "done")


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("git stash -qu", "git stash pop -q"),
        ("git stash -q", "git stash pop -q"),
        ("git reset -q --hard", ":"),
        ("git switch -qc side; git add -A; git commit -qm Move; git switch -q main", "git switch -q side"),
        ("git branch develop; git add -A; git commit -qm Move; git switch -q develop", "git switch -q main"),
        ("git add -A; git commit -qm Move; git revert --no-edit HEAD", ":"),
        ("git add -A; git commit -qm Move; git checkout HEAD^ -- docs; git commit -qm Back", ":"),
    ],
)
def test_folder_that_git_has_put_back_is_not_moved_again(box, away, back):
    app, folder = tracking(box, "move")
    box.sweep()
    box.cli("trash", "purge", "--yes")
    assert len(box.json("status")["awaiting_commit"]) == 1
    app.sh(away)
    before, item = contents(app.path), box.sweep()[folder]
    assert (item.reason, "back after its move" in item.detail, contents(app.path)) == ("tracked", True, before)
    app.sh(back)


def test_release_lets_it_move_again_and_new_work_needs_none(box):
    app, folder = tracking(box, "commit")
    box.sweep()
    app.sh("git reset -q HEAD^")
    box.sweep()
    assert committed(app) == ["active/7-lld/001-lld.md"], "a commit that was taken back is not made again"
    app.sh("git reset -q --hard; git clean -qfd")
    assert "Released" in box.cli("release", folder).stdout and box.sweep()[folder].outcome == "done"
    app.lineage("7-lld", files={"001-lld.md": "Reopened"})
    app.sh("git add docs; git commit -qm Again")
    assert box.sweep()[folder].destination == str(app.done / "7-lld-2")


def test_command_is_as_short_for_many_moves_and_works_on_any_branch(box):
    app = box.project(ignore_lineage=False)
    for number in range(1, 61):
        app.lineage(f"{number}-lld", "closed")
    app.sh("git add .; git commit -qm Lineage")
    (command,) = box.report().to_commit
    assert command.endswith(f"cleanupd commit-lineage --repo {app.path}")
    app.sh("git switch -qc side; git add docs/lineage/done/1-lld; git bisect start")
    assert "bisect" in box.cli("commit-lineage", code=1).stderr
    app.sh("git bisect reset")
    assert "60 lineage folders" in box.cli("commit-lineage").stdout and app.sh("git status --porcelain") == ""
    assert "No move" in box.cli("commit-lineage").stdout


def test_commit_of_the_deletions_alone_leaves_the_rest_waiting(box):
    app, _ = tracking(box, "move")
    box.sweep()
    app.sh("git commit -qam Work")
    box.sweep()
    box.sh(box.json("status")["awaiting_commit"][0]["command"])
    assert committed(app) == [f"done/7-lld/{name}" for name in ("001-lld.md", *SUMMARIES)]
    app.sh("git rm -rq --cached docs; git commit -qm Untrack")
    assert box.json("status")["awaiting_commit"] == []


def test_second_move_from_one_place_does_not_hide_the_first(box):
    app, folder = tracking(box, "move")
    box.sweep()
    app.lineage("7-lld", files={"002-late.md": "Late"})
    assert box.reason(folder) == "tracked"
    box.cli("release", folder, folder)
    box.sh(*box.report().to_commit)
    assert {"done/7-lld/001-lld.md", "done/7-lld-2/002-late.md"} < set(committed(app))
    assert app.sh("git status --porcelain docs") == ""


def test_rescue_leaves_free_the_name_that_a_pull_will_bring(box):
    app = box.project(ignore_lineage=False)
    tree = app.worktree("a")
    folder = app.lineage("7-lld", checkout=tree, stage="done")
    app.hosted.pulls.append(PullRequest(101, "a", [box.sh("git add .; git commit -qm Done; git rev-parse HEAD", tree)]))
    (folder / ".env").write_text("private")
    assert box.sweep()[tree].detail.endswith("saved as 7-lld-2")
    app.sh(f"git merge -q --ff-only {app.hosted.pulls[0].commits[0]}")

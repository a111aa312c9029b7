import shutil

from tests.observe.scenes import ADMIN, add_submodules, backdate, check_reasons, merged_and_then

SET = "git config --worktree"
ASSUME, SKIP = "git update-index --assume-unchanged", "git update-index --skip-worktree"


def test_uncommitted_work_keeps_a_worktree(app):
    items = check_reasons(
        app,
        {
            "clean": ("true", "merged"),
            "ignored": ("echo x > .env; mkdir node_modules; echo x > node_modules/x", "merged"),
            "touched": ("touch README", "merged"),
            "empty-directory": ("mkdir later", "merged"),
            "modified": ("echo x >> README; echo x >> lib/core.py", "dirty"),
            "deleted": ("rm README", "dirty"),
            "staged": ("echo x >> README; git add README; git show HEAD:README > README", "dirty"),
            "renamed": ("git mv README READ", "dirty"),
            "announced": ("touch new; git add -N new", "dirty"),
            "executable": ("chmod +x README", "dirty"),
            "untracked": ("mkdir -p a/b; touch a/b/c", "dirty"),
        },
    )
    assert "2 modified files: README, lib/core.py" in items["modified"].detail
    assert "1 untracked file: a/b/c" in items["untracked"].detail
    assert "2 modified files: READ, README" in items["renamed"].detail


def test_work_that_the_index_hides_keeps_a_worktree(app):
    app.sh(
        "ln -s README link; echo '*.bat eol=crlf' > .gitattributes; echo a > run.bat; git add .; git commit -qm More"
    )
    check_reasons(
        app,
        {
            "assumed-same": (f"{ASSUME} README link", "merged"),
            "assumed-converted": (f"{ASSUME} run.bat", "merged"),
            "assumed-edited": (f"{ASSUME} README; echo x >> README", "dirty"),
            "assumed-deleted": (f"{ASSUME} README; rm README", "dirty"),
            "assumed-relinked": (f"{ASSUME} link; ln -sfn lib link", "dirty"),
            "assumed-now-a-pipe": (f"{ASSUME} README; rm README; mkfifo README", "dirty"),
            "skipped-edited": (f"{SKIP} README; echo x >> README", "dirty"),
            "both-edited": (f"{SKIP} README; {ASSUME} README; echo x >> README", "dirty"),
            "sparse": ("git sparse-checkout set nothing; test ! -e lib", "merged"),
            "sparse-edited": ("git sparse-checkout set nothing; mkdir lib; echo x > lib/core.py", "dirty"),
        },
    )


def test_work_that_the_config_hides_keeps_a_worktree(box, app):
    app.sh("git config extensions.worktreeConfig true")
    silent = box.root / "silent-monitor"
    silent.write_text("#!/bin/sh\nprintf 'token\\0'\n")
    silent.chmod(0o755)
    hidden = '; test -z "$(git status --porcelain)"'
    settle = "touch -d 2020-01-01 README; git status; git status"
    sneak_in = "touch -d 2020-01-01 lib; git status; git status; touch lib/new; touch -d 2020-01-01 lib"
    rewrite = "echo 'An APP.' > new; touch -r README new; mv new README"
    check_reasons(
        app,
        {
            "untracked-off": (f"{SET} status.showUntrackedFiles no; touch new{hidden}", "dirty"),
            "case-ignored": (f"{SET} core.ignoreCase true; touch readme{hidden}", "dirty"),
            "stat-ignored": (
                f"{SET} core.ignoreStat true; rm README; git checkout .; echo x >> README{hidden}",
                "dirty",
            ),
            "monitor": (f"{SET} core.fsmonitor {silent}; {settle}; echo x >> README{hidden}", "dirty"),
            "minimal-stat": (f"{SET} core.checkStat minimal; {SET} core.trustctime no; {settle}; {rewrite}", "dirty"),
            "cached": (f"{SET} core.untrackedCache true; {SET} status.showUntrackedFiles all; {sneak_in}", "dirty"),
            "elsewhere": (f"touch new; {SET} core.worktree {app.path}", "dirty"),
        },
    )


def test_rewrite_that_only_its_ctime_shows_keeps_a_worktree(box, app):
    tree = app.merged("a")
    box.sh("git config core.trustctime no; touch -d 2020-01-01 README; git status", tree)
    # Git compares whole seconds.
    rewrite = "echo 'An APP.' > README; touch -d 2020-01-01 README"
    box.sh(f"was=$(stat -c %Z README); until {rewrite}; test $(stat -c %Z README) != $was; do sleep 0.1; done", tree)
    assert box.sh("git status --porcelain", tree) == ""
    assert box.reason(tree) == "dirty"


def test_disposable_files_go_to_the_trash_with_their_worktree(box, app):
    box.configure('disposable = ["PLAN.md", "scratch/", "**/*.tmp", "README"]')
    items = check_reasons(
        app,
        {
            "named": ("echo plan > PLAN.md", "merged"),
            "in-directory": ("mkdir -p scratch/a; touch scratch/a/b", "merged"),
            "any-depth": ("touch a.tmp lib/b.tmp", "merged"),
            "with-other-work": ("touch PLAN.md notes.md", "dirty"),
            "similar": ("touch lib/PLAN.md", "dirty"),
            "tracked": ("echo x >> README", "dirty"),
            "staged": ("touch PLAN.md; git add PLAN.md", "dirty"),
        },
    )
    box.cli("undo", items["named"].action)
    assert box.sh("cat trees/app-named/PLAN.md") == "plan"


def test_submodule_work_keeps_a_worktree(box, app):
    add_submodules(app)
    app.sh("git config submodule.outer.ignore all; git config diff.ignoreSubmodules all")
    init, deep = (
        "git submodule -q update --init; cd outer",
        "git submodule -q update --init --recursive; cd outer/inner",
    )
    commit = "git commit -q --allow-empty -m Mine"
    side_branch = f"git checkout -qb side; {commit}; git checkout -q --detach HEAD^"
    published = f"{commit}; git update-ref refs/remotes/origin/other HEAD"
    check_reasons(
        app,
        {
            "not-initialised": ("true", "merged"),
            "ignored-file": (f"{init}; touch a.log", "merged"),
            "stray-file": ("touch outer/mine", "dirty"),
            "modified": (f"{init}; echo x >> file", "dirty"),
            "untracked": (f"{init}; touch new", "dirty"),
            "other-commit": (f"{init}; {published}", "dirty"),
            "other-commit-hidden": (f"{init}; {published}; cd ..; {ASSUME} outer", "dirty"),
            "staged-commit": (f"{init}; {published}; git -C .. update-index outer", "dirty"),
            "unpushed-branch": (f"{init}; {side_branch}", "dirty"),
            "fetched-from-itself": (f"{init}; {side_branch}; git fetch -q . side", "dirty"),
            "stash": (f"{init}; echo x >> file; git stash -q", "dirty"),
            "bisect": (f"{init}; git bisect start", "dirty"),
            "own-worktree": (f"{init}; git worktree add -q --detach {box.root}/of-submodule", "dirty"),
            "deinitialised": (f"{init}; {side_branch}; cd ..; git submodule -q deinit outer", "dirty"),
            "embedded-unpushed": (f"git clone -q {box.root}/outer outer; cd outer; {side_branch}", "dirty"),
            "nested-modified": (f"{deep}; echo x >> file", "dirty"),
            "nested-unpushed": (f"{deep}; {side_branch}", "dirty"),
            "borrowed": (f"git -C {box.root}/outer worktree add -q --detach $PWD/outer", "nested-repo"),
        },
    )


def test_shallow_submodule_behind_its_remote_is_no_work(box, app):
    add_submodules(app)
    box.sh("git -C outer commit -q --allow-empty -m Newer")
    check_reasons(app, {"shallow": ("git submodule -q update --init --depth 1", "merged")})


def test_work_left_in_the_admin_directory_keeps_a_missing_worktree(box, app):
    add_submodules(app)
    box.configure('missing_grace = "0s"')
    scripts = {
        "staged": "touch new; git add new",
        "unpushed": "git submodule -q update --init; git -C outer commit -q --allow-empty -m Mine",
        "no-index": f"rm {ADMIN}/index",
    }
    trees = merged_and_then(app, scripts)
    shutil.rmtree(box.root / "trees")
    items = box.sweep()
    assert [items[tree].reason for tree in trees.values()] == ["dirty", "dirty", "merged"]


def test_worktree_that_git_cannot_read_is_kept_and_reported(box, app):
    broken, sound = merged_and_then(app, {"broken": f"echo junk > {ADMIN}/index", "sound": "true"}).values()
    items = box.sweep(errors=True)
    assert (items[broken].reason, items[sound].outcome) == ("unreadable", "done")
    assert "cannot be inspected" in items[broken].detail


def test_new_ctime_alone_restarts_the_grace_only_for_a_file_that_git_does_not_have(box, app):
    trees = {"README": app.merged("tracked"), "docs/lineage/active/7-lld/001-lld.md": app.merged("lineage")}
    app.lineage("7-lld", checkout=box.root / "trees/app-lineage")
    box.configure(grace="1h")
    for path, tree in trees.items():
        backdate(box, tree, "2 hours ago")
        box.sh(f"cp -a {path} copy; mv copy {path}", tree)
    found = [box.cli("why", tree).stdout for tree in trees.values()]
    assert ["README was written" in found[0], "001-lld.md was written" in found[1]] == [False, True]

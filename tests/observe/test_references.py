"""Worktrees that a hook, a service or one of the user's commands runs from."""

import plistlib

from tests.observe.scenes import sweep_with
from tests.support.builds import PACKAGES

UNITS = "~/.config/systemd/user"
HOOKS = "code/app/.git/hooks"
# Each script runs with $it set to its worktree. Beside it is the file that the detail names, if it keeps.
CASES = {
    "hook": (f'echo "exec $it/lib/core.py" > {HOOKS}/pre-commit', "pre-commit"),
    "quoted in a hook": (f"echo \"PYTHON='$it/.venv/bin/python'\" > {HOOKS}/pre-push", "pre-push"),
    "linked-hook": (f'ln -sr "$it/README" {HOOKS}/commit-msg', "commit-msg"),
    "hooks-path": ('git -C code/app config core.hooksPath "$it/.husky"; mkdir "$it/.husky"', "core.hooksPath"),
    "in-hooks-path": ('echo "$it/lint" > trees/hooks-path/.husky/pre-commit', ".husky/pre-commit"),
    "config-hook": ('git -C code/app config hook.lint.command "sh $it/lint"', "hook.lint.command"),
    "unit": (f'echo "ExecStart=-$it/serve --port 1" > {UNITS}/web.service', "web.service"),
    "drop in": (f'mkdir {UNITS}/a.service.d; echo "WorkingDirectory=$it" > {UNITS}/a.service.d/b.conf', "b.conf"),
    "by-home": (f'ln -s "$it" ~/site; echo "ExecStart=%h/site/serve" > {UNITS}/site.service', "site.service"),
    "command": ('ln -s "$it/lib/core.py" ~/.local/bin/core', ".local/bin/core"),
    "own-command": ('ln -sr "$it/README" ~/bin/readme', "bin/readme"),
    "skill": ('ln -s "$it/lib" ~/.claude/skills/deploy', "skills/deploy"),
    "relative": (f'echo "exec ../../trees/relative/run" > {HOOKS}/post-merge', "post-merge"),
    "from-home": (f'echo "ExecStart=/bin/sh ../trees/from-home/run" > {UNITS}/home.service', "home.service"),
    "from-set": (f'echo "WorkingDirectory=$PWD/trees\nExecStart=sh from-set/run" > {UNITS}/b.service', "b.service"),
    "tool": (
        f'mkdir -p env/{{bin,{PACKAGES}}}; touch env/{{pyvenv.cfg,bin/tl}}; echo "$it" > env/{PACKAGES}/tl.pth;'
        "ln -s $PWD/env/bin/tl ~/.local/bin",
        "tl.pth",
    ),
    "comment": (f'echo "# was $it/serve" > {UNITS}/old.service', None),
    "sample": (f'echo "$it/run" > {HOOKS}/update.sample', None),
    "neighbour": (f'echo "ExecStart=$it-2/serve" > {UNITS}/other.service; mkfifo {UNITS}/pipe', None),
    "dangling": ('ln -s "$it/nothing" ~/bin/broken; ln -s loop ~/bin/loop', None),
}


def test_file_outside_that_leads_into_a_worktree_keeps_it_and_is_named(box, app):
    box.sh(f"mkdir -p {UNITS} ~/.local/bin ~/bin ~/.claude/skills")
    trees = {name: app.merged(f"b{number}", at=box.root / "trees" / name) for number, name in enumerate(CASES)}
    for name, (script, _) in CASES.items():
        box.sh(f"it='{trees[name]}'; {script}")
    items = box.sweep()
    for name, (_, file) in CASES.items():
        item = items[trees[name]]
        assert (item.reason, (file or "") in item.detail) == ("needed" if file else "merged", True), name


def test_launch_agent_keeps_its_worktree_in_any_format(box, app):
    (agents := box.home / "Library/LaunchAgents").mkdir(parents=True)
    trees = [app.merged(name, at=box.root / "trees" / f"{name} & co") for name in ("xml", "binary")]
    for tree, form in zip(trees, (plistlib.FMT_XML, plistlib.FMT_BINARY), strict=True):
        (agents / f"{tree.name}.plist").write_bytes(plistlib.dumps({"ProgramArguments": [f"{tree}/run"]}, fmt=form))
    trees.append(app.merged("cut"))
    (agents / "cut.plist").write_text(f"<plist><dict><string>{trees[-1]}/run</str")
    items = box.sweep()
    assert [items[tree].reason for tree in trees] == ["needed"] * 3


def test_link_that_is_made_after_the_plan_keeps_its_worktree(box, app):
    tree = app.merged("a")
    items = sweep_with(box, lambda: box.sh(f"mkdir ~/bin; ln -s {tree}/README ~/bin/tool"))
    assert items[tree].reason == "needed" and tree.exists()


def test_hooks_path_that_only_the_primary_checkout_has_keeps_its_worktree(box, app):
    tree = app.merged("a")
    app.sh(f"git config extensions.worktreeConfig true; git config --worktree core.hooksPath {tree}/lib")
    assert box.reason(tree) == "needed"

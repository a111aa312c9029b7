from pathlib import Path

import pytest
from msgspec.structs import replace

from cleanupd.config.settings import RepoSettings
from cleanupd.model.facts import Folder, Process, ProcessScan, Proof, TreeScan
from cleanupd.model.repo import Repo, Worktree
from cleanupd.policy.plan import decide_archive, rule_for

NOW, HOUR, APP = 1_000_000, 3600, Path("/app")
PRIMARY = Worktree(APP, APP / ".git", "a" * 40, "main", None, 0)
REPO = Repo(APP, APP / ".git", RepoSettings(), APP, PRIMARY, (), {}, frozenset(), (), {}, APP / "done")
CLOSED = Proof(True, "issue-closed", "issue #7 was closed", at=NOW - HOUR)
COMPLETE = Folder(
    REPO, PRIMARY, APP / "active/7-lld", 7, HOUR, proof=CLOSED, processes=ProcessScan(), tree_scan=TreeScan()
)

# From the last reported to the first. Each is added to those before it.
CAUSES = {
    "tracked": {"tracked": True, "operation": "a merge is paused"},
    "mount": {"tree_scan": TreeScan(mounts=("data",))},
    "nested-repo": {"tree_scan": TreeScan(("tree",), ("data",))},
    "in-use": {"processes": ProcessScan((Process(7, "vim"),))},
    "recent": {"newest": NOW - HOUR + 1},
    **{name: {"proof": Proof(False, name, "why")} for name in ("issue-open", "pr-open", "no-issue", "forge-unknown")},
    "unreadable": {"unreadable": "denied"},
    "held": {"held": True},
}


def reason(**facts):
    return decide_archive(replace(COMPLETE, **facts), NOW).item.reason


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_alone_keeps_a_folder_and_has_advice(cause):
    assert reason(**CAUSES[cause]) == cause and rule_for("lineage", cause).advice


def test_first_reason_that_applies_is_reported():
    facts = {}
    for cause, more in CAUSES.items():
        facts |= more
        assert reason(**facts) == cause


@pytest.mark.parametrize(
    "facts",
    [
        {"tracked": True},
        {"operation": "a merge is paused"},
        {"tracked": True, "checkout": replace(PRIMARY, branch="a")},
    ],
    ids=["tracked on a quiet trunk", "untracked during a merge", "tracked in a linked worktree"],
)
def test_git_is_not_in_the_way(facts):
    assert reason(**facts) == "issue-closed"


@pytest.mark.parametrize("fact", ["proof", "processes", "tree_scan"])
def test_facts_that_were_not_gathered_never_allow_a_move(fact):
    with pytest.raises(AssertionError, match="not fully observed"):
        reason(**{fact: None})

from pathlib import Path

import pytest
from msgspec.structs import replace

from cleanupd.config.settings import RepoSettings
from cleanupd.model.facts import (
    Candidate,
    Contents,
    Dependent,
    Fact,
    Inspected,
    Process,
    ProcessScan,
    Proof,
    Requested,
    TreeScan,
)
from cleanupd.model.repo import Repo, Worktree
from cleanupd.policy.plan import decide_removal, rule_for
from cleanupd.policy.worktree_rules import needed_facts

NOW, HOUR = 1_000_000, 3600
TREE = Worktree(Path("/tree"), Path("/app/.git/worktrees/tree"), "a" * 40, "fix", None, 0)
REPO = Repo(Path("/app"), Path("/app/.git"), RepoSettings(), Path("/app"), None, (TREE,), {}, frozenset(), (), {}, None)
MERGED = Proof(True, "merged", "PR #5 merged into main", 5, NOW - 2 * HOUR)
ALL_CLEAR = Inspected(MERGED, ProcessScan(), Contents(), (), TreeScan(), ())
REMOVABLE = Candidate(REPO, TREE, "fix", TREE.tip, Requested(HOUR, HOUR), inspected=ALL_CLEAR)
IN_USE = ProcessScan((Process(7, "vim"),))

# From the last reported to the first. Each is added to those before it.
CAUSES = {
    "hook-failed": {"hook_refusal": "no"},
    "unsaved-lineage": {"contents": Contents(lineage=("7-lld",))},
    "dirty": {"contents": Contents(changed=("a",), lineage=("7-lld",))},
    "mount": {"tree_scan": TreeScan(mounts=("data",))},
    "nested-repo": {"tree_scan": TreeScan(("vendor",), ("data",))},
    "needed": {"dependents": (Dependent(Path("/other"), "/other/node_modules", "symlink"),)},
    "in-use": {"processes": IN_USE},
    "recent": {"last_moved": NOW},
    "missing": {"missing_since": NOW},
    **{
        reason: {"proof": Proof(False, reason, "why")}
        for reason in ("not-on-trunk", "unmerged-commits", "pr-closed", "no-pr", "pr-open", "forge-unknown")
    },
    "unreadable": {"error": "denied"},
    "busy": {"operation": "a merge is paused"},
    "claimed": {"claim": "it has a .worktree-keep file"},
    "locked": {"worktree": replace(TREE, lock="")},
    "protected": {"branch": "main"},
    "held": {"held": True},
}


def having(**facts):
    """Puts each fact into the record that has a field of that name."""
    candidate = REMOVABLE
    for name, value in facts.items():
        part = next((it for it in ("requested", "listed", "inspected") if hasattr(getattr(candidate, it), name)), None)
        change = {part: replace(getattr(candidate, part), **{name: value})} if part else {name: value}
        candidate = replace(candidate, **change)
    return candidate


def reason(stop_processes=False, **facts):
    return decide_removal(having(**facts), NOW, stop_processes).item.reason


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_alone_keeps_a_worktree_and_has_advice(cause):
    assert reason(**CAUSES[cause]) == cause and rule_for("worktree", cause).advice
    assert reason(True, **({"processes": IN_USE} | CAUSES[cause])) == ("merged" if cause == "in-use" else cause)


def test_first_reason_that_applies_is_reported():
    facts = {}
    for cause, more in CAUSES.items():
        facts |= more
        assert reason(**facts) == cause


@pytest.mark.parametrize(("fact", "cause"), [("last_moved", "recent"), ("missing_since", "missing")])
def test_grace_ends_on_the_second(fact, cause):
    assert [reason(**{fact: NOW - age}) for age in (-HOUR, HOUR - 1, HOUR)] == [cause, cause, "merged"]
    assert reason(**{fact: NOW + HOUR}, grace=0, missing_grace=0) == "merged"


def test_blind_check_is_not_overridden():
    assert reason(True, processes=ProcessScan(incomplete="no /proc")) == "in-use"


def test_branch_that_the_forge_calls_its_default_is_protected():
    assert reason(proof=Proof(False, "protected", "it is the default branch")) == "protected"


@pytest.mark.parametrize(
    "gap",
    [
        {"proof": None},
        {"proof": Proof(False, "new", "?")},
        {"processes": None},
        {"contents": None},
        {"tree_scan": None},
        {"dependents": None},
    ],
)
def test_facts_that_were_not_gathered_never_allow_a_removal(gap):
    with pytest.raises(AssertionError, match="not fully observed"):
        reason(**gap)


def test_merged_worktree_that_is_kept_says_since_when():
    item = decide_removal(having(contents=Contents(untracked=("notes",))), NOW).item
    assert item.detail.startswith("PR #5 merged 2 hours ago, but it has 1 untracked file: notes.")


@pytest.mark.parametrize(
    ("facts", "needs"),
    [
        ({"held": True}, set()),
        ({"proof": Proof(False, "pr-open", "why")}, set()),
        ({"proof": MERGED, "last_moved": NOW}, set()),
        ({"proof": MERGED, "processes": IN_USE}, {Fact.CONTENTS}),
        ({"proof": MERGED, "processes": ProcessScan()}, {Fact.CONTENTS, Fact.TREE_SCAN, Fact.DEPENDENTS}),
        ({}, {Fact.PROOF, Fact.PROCESSES, Fact.CONTENTS, Fact.TREE_SCAN, Fact.DEPENDENTS}),
    ],
)
def test_only_the_facts_that_could_change_the_reason_are_asked_for(facts, needs):
    nothing_gathered = dict.fromkeys(("proof", "processes", "contents", "ignored_work", "tree_scan", "dependents"))
    assert needed_facts(having(**nothing_gathered | facts), NOW) == needs

"""The node, run in a real compiled LangGraph graph."""

import importlib
import json
from pathlib import Path

import pytest

from cleanupd import forges
from cleanupd.system.locks import lock_file
from cleanupd.workflow import EDGE_MAP, CleanupState, cleanup, make_cleanup_node, route_after_document
from tests.support.github import HOST
from tests.support.server import Response

URL = f"https://{HOST}/team/app/pull/101"
RUN = {"001-green-phase.txt": "TOTAL 50 2 96%\n==== 9 passed in 0.10s ====\n"}


def langgraph():
    """It is slow to import, so only a worker that runs one of these tests does."""
    return importlib.import_module("langgraph.graph")


def pipeline(node=cleanup, **state):
    graph = langgraph().StateGraph(CleanupState)
    graph.add_node("N8_document", lambda _: {})
    graph.add_node("N9_cleanup", node)
    graph.add_edge(langgraph().START, "N8_document")
    graph.add_conditional_edges("N8_document", route_after_document, EDGE_MAP)
    graph.add_edge("N9_cleanup", langgraph().END)
    return graph.compile().invoke(
        {"issue_number": 7} | {k: str(v) if isinstance(v, Path) else v for k, v in state.items()}
    )


def outcome(state):
    summary = state["learning_summary_path"]
    assert not summary or Path(summary).is_file()
    return state["pr_merged"], summary and Path(summary).parent.name, state["cleanup_errors"]


def test_merged_pr_removes_the_worktree_whatever_the_grace_and_only_that(box, app):
    tree, bystander = app.merged("a"), app.merged("b")
    folder, other_stage = app.lineage("7-testing", "open", RUN), app.lineage("7-lld", "closed")
    box.configure(grace="1d")
    state = {"repo_root": app.path, "pr_url": URL, "worktree_path": tree, "coverage_target": 95}
    result = pipeline(**state, cleanup_errors=["earlier"])
    assert outcome(result) == (True, "7-testing", ["earlier"])
    assert [path.exists() for path in (tree, folder, bystander, other_stage)] == [False, False, True, True]
    summary = json.loads((app.done / "7-testing/learning-summary.json").read_text())
    assert (summary["outcome"], summary["coverage_final"], summary["coverage_target"]) == ("SUCCESS", 96, 95)
    assert len(box.github.calls) == 2 and len(box.json("log", "--outcome", "done")) == 2
    assert outcome(pipeline(**state)) == (True, "7-testing", []) and len(box.json("log")) == 2


def test_open_pr_leaves_the_worktree_for_the_daemon(box, app):
    tree, _ = app.open_pr("a"), app.lineage("7-testing", "open", RUN)
    app.hosted.pulls[0].branch = "pushed-under-another-name"
    box.projects.clear()
    box.configure()
    assert outcome(pipeline(repo_root=app.path, pr_url=URL, worktree_path=tree)) == (False, "7-testing", [])
    app.hosted.pulls[0].state = "MERGED"
    assert box.reason(tree) == "merged"


def test_forge_down_is_asked_once_and_lineage_is_still_archived(box, app):
    tree, _ = app.merged("a"), app.lineage("7-testing", "open", RUN)
    box.github.intercept = lambda call: Response("<html>", 502)
    merged, archived, errors = outcome(pipeline(repo_root=app.path, pr_url=URL, worktree_path=tree))
    assert (merged, archived, len(errors), len(box.github.calls)) == (False, "7-testing", 1, 1)
    assert "502" in errors[0] and tree.exists()


def test_without_a_pr_url_the_worktree_stays(box, app):
    tree, _ = app.merged("a"), app.lineage("7-testing", "open", RUN)
    assert outcome(pipeline(repo_root=app.path, worktree_path=tree)) == (False, "7-testing", [])
    assert tree.exists() and box.github.calls == []


def test_no_lineage(box, app):
    tree = app.merged("a")
    assert outcome(pipeline(repo_root=app.path, pr_url=URL, worktree_path=tree)) == (True, "", [])
    assert not tree.exists()


def test_empty_lineage_and_none_fields(box, app):
    app.lineage("7-testing", files={})
    result = pipeline(repo_root=app.path, pr_url=None, worktree_path=None, coverage_target=None)
    assert outcome(result) == (False, "7-testing", [])
    assert "no artifacts" in Path(result["learning_summary_path"]).read_text().lower()


@pytest.mark.parametrize("state", ["MERGED", "OPEN"])
@pytest.mark.parametrize("tracked", [False, True])
def test_repo_root_is_a_linked_worktree(box, app, state, tracked):
    tree = app.open_pr("a", state=state)
    folder, in_primary = app.lineage("7-testing", files=RUN, checkout=tree), app.lineage("7-testing", "open")
    if tracked:
        app.hosted.pulls[0].commits.append(box.sh("git add -f docs; git commit -qm Lineage; git rev-parse HEAD", tree))
    for _ in range(1 if state == "MERGED" else 2):
        assert outcome(pipeline(repo_root=tree, pr_url=URL, worktree_path=tree)) == (state == "MERGED", "7-testing", [])
    assert [path.name for path in app.done.iterdir()] == ["7-testing"] and (
        app.done / "7-testing/001-green-phase.txt"
    ).exists()
    assert (
        in_primary.exists() and tree.exists() == (state == "OPEN") and folder.exists() == (tracked and state == "OPEN")
    )


def test_same_checks_as_a_sweep(box, app, monkeypatch):
    tree, folder = app.merged("a"), app.lineage("7-testing", files=RUN)
    box.cli("hold", folder)
    monkeypatch.chdir(tree)
    assert outcome(pipeline(repo_root=app.path, pr_url=URL, worktree_path=tree)) == (True, "", [])
    assert sorted(row["reason"] for row in box.json("log")) == ["held", "in-use"]


@pytest.mark.parametrize("issue", [None, 0, -1, True, 7.5, "x", 2**40])
def test_no_valid_issue_ends_the_graph(box, app, issue):
    assert "pr_merged" not in pipeline(issue_number=issue, repo_root=app.path)
    assert "issue_number" in cleanup({"issue_number": issue, "repo_root": app.path})["cleanup_errors"][0]


def test_edge_map_has_exactly_the_two_routes():
    end = langgraph().END
    assert {route_after_document({}): end, route_after_document({"issue_number": "7"}): "N9_cleanup"} == EDGE_MAP


@pytest.mark.parametrize(
    ("state", "named"),
    [
        ({"repo_root": None}, "repo_root"),
        ({"repo_root": "home"}, "not in a git repo"),
        ({"repo_root": 5}, "int"),
        ({"pr_url": "nonsense"}, "pr_url"),
        ({"pr_url": URL.replace("101", "999"), "worktree_path": None}, "has no PR #999"),
        ({"worktree_path": "code/app"}, "not a linked worktree"),
    ],
)
def test_bad_state_is_reported_and_never_raised(box, app, state, named):
    tree = app.merged("a")
    (error,) = pipeline(**({"repo_root": app.path, "pr_url": URL, "worktree_path": tree} | state))["cleanup_errors"]
    assert named in error and tree.exists()


def test_held_lock_or_broken_repo_is_reported(box, app):
    box.configure('lock_timeout = "0s"')
    with lock_file(box.state / "lock", 0):
        assert "holds the lock" in pipeline(repo_root=app.path)["cleanup_errors"][0]
    (app.path / ".git/config").write_text("[broken")
    assert "cannot read" in pipeline(repo_root=app.path)["cleanup_errors"][0]


def test_given_config_and_forge(box, app):
    tree = app.merged("a")
    pull = forges.Pull(101, "merged", app.hosted.pulls[0].commits[0], "app", "main", merged_at=1)

    class OwnForge:
        def ask(self, questions):
            return dict.fromkeys(questions, forges.Found((pull,), repo_id="app"))

    box.config.write_text("broken")
    (box.root / "own.toml").write_text("")
    node = make_cleanup_node(config=box.root / "own.toml", forge=OwnForge())
    assert outcome(pipeline(node, repo_root=app.path, pr_url=URL, worktree_path=tree)) == (True, "", [])
    assert not tree.exists() and box.github.calls == []

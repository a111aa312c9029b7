"""Provides the last step of an agent pipeline as a LangGraph node, without importing LangGraph."""

import operator
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, TypedDict

from cleanupd.errors import CleanupdError, describe, log_traceback

if TYPE_CHECKING:
    from cleanupd.forges import Forge

__all__ = ["EDGE_MAP", "CleanupResult", "CleanupState", "cleanup", "make_cleanup_node", "route_after_document"]

EDGE_MAP = {"N9_cleanup": "N9_cleanup", "end": "__end__"}  # the second value is LangGraph's END


class CleanupState(TypedDict, total=False):
    issue_number: int | None
    repo_root: str | None
    pr_url: str | None
    worktree_path: str | None
    coverage_target: float | None
    pr_merged: bool
    learning_summary_path: str
    cleanup_errors: Annotated[list[str], operator.add]


class CleanupResult(TypedDict):
    pr_merged: bool
    learning_summary_path: str
    cleanup_errors: list[str]


class _Node(Protocol):
    def __call__(self, state: Mapping[str, Any]) -> CleanupResult: ...


def route_after_document(state: Mapping[str, Any]) -> Literal["N9_cleanup", "end"]:
    """Returns the next node's name: the cleanup node if the state has a valid issue number."""
    return "N9_cleanup" if _issue_number(state) else "end"


def cleanup(state: Mapping[str, Any]) -> CleanupResult:
    """Archives the issue's testing lineage, and removes its worktree if the PR is proved merged. Never raises."""
    return make_cleanup_node()(state)


def make_cleanup_node(config: str | os.PathLike[str] | None = None, forge: "Forge | None" = None) -> _Node:
    """Builds a `cleanup` node that reads the config file at `config`, and asks `forge` in place of every real forge."""

    def cleanup(state: Mapping[str, Any]) -> CleanupResult:
        result = CleanupResult(pr_merged=False, learning_summary_path="", cleanup_errors=[])
        try:
            from cleanupd.operations.handover import hand_over

            if (issue := _issue_number(state)) is None:
                raise CleanupdError(f"issue_number is {state.get('issue_number')!r}, which is not an issue number.")
            outcome = hand_over(state, issue, config, forge)
            result = CleanupResult(
                pr_merged=outcome.merged, learning_summary_path=outcome.summary, cleanup_errors=outcome.errors
            )
        except Exception as error:  # tidying up must not fail the pipeline
            log_traceback(error)
            result["cleanup_errors"].append(describe(error))
        return result

    return cleanup


def _issue_number(state: Mapping[str, Any]) -> int | None:
    value = state.get("issue_number")
    text = str(value).strip() if isinstance(value, int | str) else ""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 11 and 0 < int(text) < 2**31 else None

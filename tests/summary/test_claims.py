"""Checks what a summary claims about a folder's issue, approval, coverage and failures."""

import pytest

from cleanupd.summary.markdown import markdown_lines
from tests.summary.artifacts import iterations, json_verdict, pytest_output, summary_of

APPROVED, BLOCKED = ("verdict.md", json_verdict("APPROVED")), ("verdict.md", json_verdict("REVISE", "No cap"))
DRAFT = ("draft.md", "# Zone rates")
FINAL = ("final.md", "# LLD Finalized\n\nPath: docs/7.md\nStatus: APPROVED\n")


def in_order(tmp_path, artifacts, name="7-lld"):
    return summary_of(tmp_path, {f"{n:03}-{kind}": text for n, (kind, text) in enumerate(artifacts, 1)}, name)


@pytest.mark.parametrize(
    ("name", "issue"),
    [
        *((name, None) for name in ("2031-04-05", "2031-04-05-notes", "2031-04-05T06-07-08Z", "2031_12_31_notes")),
        *((name, None) for name in ("2031.4.5", "2031-04-notes", "20310405-notes", "2031040506", "05-04-2031-notes")),
        *((name, 2031) for name in ("2031", "2031-lld", "2031-2", "2031-404-page", "2031-64-bit", "2031-3-way-merge")),
        ("7-2031-04-05", 7),
        ("180-04-05", 180),
    ],
)
def test_a_date_is_no_issue_number(tmp_path, name, issue):
    assert summary_of(tmp_path, {}, name).issue_number == issue


@pytest.mark.parametrize(
    ("artifacts", "said"),
    [
        ([DRAFT, APPROVED], "Approved without a revision"),
        ([DRAFT, DRAFT, DRAFT, APPROVED], "Approved, with 3 drafts on record"),
        ([("spec-draft.md", "x"), APPROVED, ("spec-draft.md", "y"), APPROVED], "Approved, with 2 drafts on record"),
        ([DRAFT, BLOCKED, DRAFT, APPROVED], "Approved after 1 blocked round"),
        ([BLOCKED, APPROVED, APPROVED], "Approved"),
        ([("verdict.md", "Hard to say."), APPROVED], "Approved"),
    ],
)
def test_only_a_single_draft_with_a_single_review_had_no_revision(tmp_path, artifacts, said):
    assert in_order(tmp_path, artifacts).what_worked == [f"{said} ({len(artifacts):03}-verdict.md)."]


@pytest.mark.parametrize(
    ("artifacts", "outcome"),
    [
        ([FINAL], "SUCCESS"),
        ([("final-spec.md", "# Zone rates\n* **Status:** Approved (second round)")], "SUCCESS"),
        ([("final.md", "| Status | APPROVED |")], "SUCCESS"),
        ([BLOCKED, FINAL], "SUCCESS"),
        ([FINAL, BLOCKED], "FAILURE"),
        ([FINAL, ("green-phase.txt", pytest_output(50))], "FAILURE"),
        ([("final.md", "Status: NOT APPROVED")], "UNKNOWN"),
        ([("final.md", "Status: Approved | Draft")], "UNKNOWN"),
        ([("final.md", "Status: Draft\n## Example\nStatus: APPROVED")], "UNKNOWN"),
        ([("draft.md", "Status: APPROVED")], "UNKNOWN"),
    ],
)
def test_a_final_document_approves_unless_something_later_decides(tmp_path, artifacts, outcome):
    summary = in_order(tmp_path, artifacts)
    assert summary.outcome == outcome
    assert ("-final" in summary.outcome_reason) == (outcome == "SUCCESS")


@pytest.mark.parametrize(
    ("artifacts", "title"),
    [
        ([FINAL], None),
        ([DRAFT, FINAL], "Zone rates"),
        ([("final-spec.md", "# Implementation Spec Finalised\n# Zone names")], "Zone names"),
        ([("final.md", "# Keep a finalized invoice from changing")], "Keep a finalized invoice from changing"),
        ([("issue.md", "# Invoice finalized")], "Invoice finalized"),
    ],
)
def test_a_stock_heading_is_no_title(tmp_path, artifacts, title):
    assert in_order(tmp_path, artifacts).title == title


def test_a_percentage_comes_with_the_number_of_statements(tmp_path):
    summary = summary_of(tmp_path, iterations(pytest_output(50, statements=2), pytest_output(100, statements=2)))
    claims = [line for line in markdown_lines(summary) if "100%" in line]
    assert len(claims) == 4 and all("of 2 statements" in line for line in claims)


def test_a_failed_end_to_end_run_did_not_work(tmp_path):
    live = "FAILED tests/test_live.py::test_post - OSError: no printer\n1 failed, 2 xfailed in 1s"
    assert in_order(tmp_path, [("green-phase.txt", pytest_output(95)), ("e2e-results.txt", live)]).what_didnt_work == [
        "The end-to-end run failed; 1 test failed: test_post (OSError: no printer) (002-e2e-results.txt).",
        "In the end-to-end run, 2 tests were marked as expected to fail (XFAIL) (002-e2e-results.txt).",
    ]


MARKED = "tests/test_rates.py::test_zone XFAIL\n12 passed, 1 xfailed in 1s"
ONE_MARKED = "In iteration 1, 1 test was marked as expected to fail (XFAIL)"


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        ([MARKED], [f"{ONE_MARKED}: test_zone"]),
        (["1 xfailed in 1s"], [ONE_MARKED]),
        (["Ran 3 tests in 0.1s\n\nOK (expected failures=1)"], [ONE_MARKED]),
        ([MARKED, "timed out"], [ONE_MARKED]),
        ([MARKED, "13 passed in 1s"], []),
    ],
)
def test_expected_failures_did_not_work(tmp_path, outputs, said):
    found = [line for line in summary_of(tmp_path, iterations(*outputs)).what_didnt_work if "expected to fail" in line]
    assert found == [f"{statement} (011-green-phase.txt)." for statement in said]

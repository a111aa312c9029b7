import pytest

from cleanupd.summary.analysis import summarise
from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews, summary_of

ZONE = {"test_zone": "KeyError: 'zone'"}
UNTARGETED = iterations(pytest_output(80, target=None))


@pytest.mark.parametrize(
    ("output", "outcome", "coverage"),
    [
        (pytest_output(90), "SUCCESS", 90),
        (pytest_output(89.99), "FAILURE", 89.99),
        (pytest_output(100, failing=ZONE), "FAILURE", 100),
        (pytest_output(41.4, target=None), "SUCCESS", 41),
        (pytest_output(0), "FAILURE", 0),
        ("4 passed in 0.1s", "SUCCESS", None),
        ("4 passed in 0.1s\n7 rows in 3s", "SUCCESS", None),
        ("= 4 passed, 1 error, 2 subtests passed in 71.20s (0:01:11) =", "FAILURE", None),
        ("FAILED tests/test_a.py::test_printed\n4 passed in 0.1s", "SUCCESS", None),
        ("FAIL Required test coverage of 90% not reached. Total coverage: 90.00%\n4 passed in 1s", "FAILURE", 90),
        ("Required test coverage of 90% reached.\nTotal coverage: 91.50%\n4 passed in 1s", "SUCCESS", 91.5),
        (pytest_output(12) + pytest_output(93.5), "SUCCESS", 93.5),
        (pytest_output(0) + "x" * 70_000 + "No data to report" + "x" * 70_000, "UNKNOWN", None),
    ],
    ids=range(13),
)
def test_the_last_iteration_decides(tmp_path, output, outcome, coverage):
    summary = summary_of(tmp_path, iterations(output) | reviews(json_verdict("APPROVED")))
    assert (summary.outcome, summary.coverage_final) == (outcome, coverage)


@pytest.mark.parametrize(
    ("output", "problem", "advice"),
    [
        ("Command timed out after 300 seconds", "timeout", "hangs"),
        ("FAILED tests/test_a.py::test_a\n+++++ Timeout +++++", "timeout", "hangs"),
        ("sh: 1: pytest: not found", "missing-command", "Install"),
        ("/usr/bin/python3: No module named pytest", "missing-command", "Install"),
        (
            "Traceback:\n" + "  File x\n" * 9 + "ModuleNotFoundError: No module named 'pytest'",
            "missing-command",
            "Install",
        ),
        ("a.py::test_a SKIPPED (TODO) [100%]\n1 skipped in 0.01s", "no-tests", "1 skipped (TODO)"),
        ("__main__.py: error: unrecognized arguments: --cov\n  rootdir: /app", "no-result", "again"),
        ("=== no tests ran in 0.01s ===", "no-tests", "selection"),
        ("=== 1 warning in 0.01s ===", "no-tests", "selection"),
        ("=== 3 skipped in 0.01s ===", "no-tests", "Make the skipped tests run"),
        ("=== test session starts ===\nplugins: timeout-2.3.1", "no-result", "again"),
        ("tests/test_net.py::test_timeout", "no-result", "again"),
        ("ImportError while loading conftest 'c'.\nE   ImportError: no db", "collection-error", "conftest.py"),
        ("!!! Interrupted: 1 error during collection !!!", "collection-error", "the tests"),
    ],
)
def test_a_last_run_with_no_result_fails_but_keeps_the_measurement(tmp_path, output, problem, advice):
    summary = summary_of(tmp_path, iterations(pytest_output(96), output))
    assert (summary.outcome, summary.coverage_final, summary.iteration_count) == ("FAILURE", 96, 2)
    assert summary.iterations[1].problem == problem
    assert summary.what_didnt_work[0].startswith("Iteration 2 measured nothing")
    assert advice in summary.recommendations[0]


def test_a_log_cut_off_among_its_failures_still_names_them(tmp_path):
    output = "ERROR    root:db.py:3 refused\nFAILED tests\\test_a.py::test_a - TimeoutError: timed out"
    (run,) = summary_of(tmp_path, iterations(output)).iterations
    assert (run.problem, run.root_cause) == (
        None,
        "1 test failed: test_a (TimeoutError: timed out)",
    )
    assert run.failures[0].test == "tests/test_a.py::test_a"


def test_percentages_in_other_artifacts_are_no_results(tmp_path):
    names = ["001-red-phase.txt", "002-e2e-results.txt", "003-prompt-green-phase.txt", "004-green-phase.txt.bak"]
    summary = summary_of(tmp_path, dict.fromkeys([*names, "green-phase.txt"], pytest_output(99)))
    assert (summary.outcome, summary.iteration_count, summary.coverage_target) == ("UNKNOWN", 0, None)


def test_iterations_are_numbered_across_flat_files_then_subfolders(tmp_path):
    order = ["999-green-phase.txt", "1000-green-phase.txt", "2031/001-green-phase.txt", "legacy/001-green-phase.txt"]
    summary = summary_of(tmp_path, {name: pytest_output(50) for name in reversed(order)})
    assert [(gap.iteration, gap.filename) for gap in summary.coverage_gaps] == list(enumerate(order, 1))


@pytest.mark.parametrize(
    ("files", "stall"),
    [
        (iterations(*[pytest_output(70)] * 4), 2),
        (iterations(pytest_output(70), "timed out", pytest_output(70, passed=11)), 3),
        (iterations(pytest_output(95, failing=ZONE), pytest_output(95, failing=ZONE)), 2),
        (iterations(pytest_output(70), pytest_output(70, passed=13)), None),
        (iterations(pytest_output(70.1), pytest_output(70.4)), None),
        (iterations(pytest_output(95), pytest_output(95)), None),
        (iterations(pytest_output(70)) | {"020-lld.md": "x", "021-green-phase.txt": pytest_output(70)}, None),
    ],
)
def test_stalls(tmp_path, files, stall):
    summary = summary_of(tmp_path, files)
    assert (summary.stall_detected, summary.stall_iteration) == (stall is not None, stall)


@pytest.mark.parametrize(
    ("files", "target", "source"),
    [
        (iterations(pytest_output(80, target=70), pytest_output(80, target=75.5)), 75.5, "012-green-phase.txt"),
        (
            {"020-test-report.json": '{"coverage_target": 85}', "002-review-prompt.md": "## Coverage Target\n60%"},
            85,
            "020-test-report.json",
        ),
        ({"020-test-report.json": '{"coverage_target": "85%"}'}, 85, "020-test-report.json"),
        (
            {"020-test-report.json": "{}", "002-review-prompt.md": "99%\n## Coverage Target\n\nAim at\n**60%** or so"},
            60,
            "002-review-prompt.md",
        ),
        ({"002-review-prompt.md": "## Coverage Target\nnone\n## Plan\n60%"}, 50, None),
        ({"020-test-report.json": '{"coverage_target": true}'}, 50, None),
        ({"020-test-report.json": '{"coverage_target": 400}'}, 50, None),
        ({"020-test-report.json": "{broken"}, 50, None),
    ],
)
def test_where_the_target_comes_from(tmp_path, files, target, source):
    summary = summarise(make_folder(tmp_path, UNTARGETED | files), coverage_target=50)
    assert (summary.coverage_target, summary.coverage_target_file) == (target, source)
    assert summary.outcome == ("SUCCESS" if target <= 80 else "FAILURE")


def test_a_pipeline_target_that_is_no_percentage_is_ignored(tmp_path):
    assert summarise(make_folder(tmp_path, UNTARGETED), coverage_target=float("nan")).coverage_target is None


def test_a_target_with_no_coverage_report_is_unknown(tmp_path):
    summary = summarise(make_folder(tmp_path, iterations("4 passed in 1s")), coverage_target=90)
    assert summary.outcome == "UNKNOWN" and "with --cov" in summary.recommendations[0]


def test_a_leap_is_a_change_of_scope_and_no_gain_or_drop(tmp_path):
    summary = summary_of(tmp_path, iterations(pytest_output(89), pytest_output(3, statements=6000), pytest_output(97)))
    assert "scope changed from 200 to 6000 statements" in summary.coverage_gaps[1].root_cause
    assert "Coverage" not in str(summary.what_worked + summary.what_didnt_work)
    assert summary.recommendations[0].startswith("Keep --cov on just the modules")


def test_gains_drops_and_mended_tests_name_their_files(tmp_path):
    outputs = pytest_output(60, passed=5, failing=ZONE), pytest_output(85), pytest_output(80)
    summary = summary_of(tmp_path, iterations(*outputs))
    assert summary.what_worked == [
        "12 tests passed in iteration 3, none failed (013-green-phase.txt).",
        "Coverage rose most in iteration 2, from 60% to 85% of 200 statements, with 7 more passing tests "
        "(011-green-phase.txt, 012-green-phase.txt).",
        "No longer failing by iteration 3: test_zone (011-green-phase.txt, 013-green-phase.txt).",
    ]
    assert summary.what_didnt_work == [
        "Coverage was last 10 points short of 90% (013-green-phase.txt).",
        "Coverage fell most in iteration 3, from 85% to 80% of 200 statements "
        "(012-green-phase.txt, 013-green-phase.txt).",
    ]
    assert summary.recommendations == ["To reach 90%, cover post/rates.py lines 31-40, 77 (013-green-phase.txt)."]


def test_unnamed_failures_are_not_taken_for_mended_ones(tmp_path):
    summary = summary_of(tmp_path, iterations(pytest_output(60, failing=ZONE), "1 failed, 12 passed in 1s"))
    assert summary.what_worked == []
    assert summary.what_didnt_work[0] == "1 test failed in iteration 2 (012-green-phase.txt)."


def test_a_test_that_never_passed_is_suspected(tmp_path):
    summary = summary_of(tmp_path, iterations(*[pytest_output(95, failing=ZONE)] * 3))
    assert "test_zone failed in iterations 1-3, last with KeyError: 'zone'" in summary.what_didnt_work[0]
    assert summary.recommendations[0].startswith("Find out whether test_zone or the code that it calls is wrong")
    assert "the same tests with the same errors" in summary.recommendations[1]


def test_a_stall_on_other_lines_is_not_called_a_plain_retry(tmp_path):
    summary = summary_of(tmp_path, iterations(pytest_output(70, missing="1-60"), pytest_output(70, missing="2-61")))
    assert summary.stall_detected and "retry" not in str(summary.recommendations)


def test_hundreds_of_failures_and_files_keep_their_counts_and_the_largest_gaps(tmp_path):
    tracebacks = "".join(f"___ test_{n} ___\nE   OSError: disk full\n" for n in range(300))
    rows = "".join(f"post\\m{n}.py 100 {n * 7 % 100} 50%\n" for n in range(100))
    names = "".join(f"FAILED tests/test_a.py::test_{n} - OSE...\n" for n in range(300))
    total = "TOTAL 10000 4950 50%\nFAIL Required test coverage of 90% not reached. Total coverage: 50.50%\n"
    summary = summary_of(tmp_path, iterations(f"{tracebacks}=== cov ===\n{rows}{total}{names}300 failed in 9s"))
    assert (summary.iterations[0].failed, len(summary.iterations[0].failures)) == (300, 50)
    missing = summary.coverage_gaps[0].missing_lines
    assert (len(missing), missing[0]) == (20, "post/m57.py: 99 statements")
    (advice,) = summary.recommendations
    assert "at least 50 of the 300 failures share: OSError: disk full" in advice


def test_a_prefix_may_stand_before_the_number(tmp_path):
    names = ["Mill2-0031-002-green-phase.txt", "0031-003-green-phase.txt", "004-green-phase.txt"]
    others = [
        "005-prompt-a-001-green-phase.txt",
        "prompt-a-006-green-phase.txt",
        "._007-007-green-phase.txt",
        "old-008-green-phase.txt",
    ]
    summary = summary_of(tmp_path, dict.fromkeys(others + names, pytest_output(95)))
    assert [run.filename for run in summary.iterations] == names


@pytest.mark.parametrize("kind", ["spec-draft.md", "final-spec.md", "draft.md"])
def test_a_draft_gives_the_title(tmp_path, kind):
    files = {f"001-{kind}": "# Implementation Spec: Zone rates", f"003-{kind}": "Sorry, no."}
    assert summary_of(tmp_path, files, "7-implspec").title == "Zone rates"


def test_a_success_names_the_iterations_that_fell_short(tmp_path):
    summary = summary_of(tmp_path, iterations(pytest_output(60, failing=ZONE), pytest_output(70), pytest_output(95)))
    assert summary.what_didnt_work == [
        "Iterations 1-2 fell short before the last one passed (011-green-phase.txt, 012-green-phase.txt)."
    ]


def test_attempts_that_never_ran_a_test_are_not_counted_for_it(tmp_path):
    summary = summary_of(tmp_path, iterations("no tests ran in 0.01s", *[pytest_output(95, failing=ZONE)] * 3))
    assert "in all 3 attempts that ran it" in summary.recommendations[0]

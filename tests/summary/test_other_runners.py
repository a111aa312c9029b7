"""The logs in `runs/` are what each tool printed; `runs/make.sh` makes them."""

from pathlib import Path

import pytest

from cleanupd.summary.stored import render
from tests.summary.artifacts import iterations, make_folder, pytest_output, summary_of

RUNS = Path(__file__).with_name("runs")
JEST = {
    "rates.test.js > rates > light": "expect(received).toBe(expected); Expected: 4; Received: 3",
    "rates.test.js > rates > far zone": "TypeError: Cannot read properties of undefined (reading 'price')",
}
VITEST = JEST | {"rates.test.js > rates > light": "AssertionError: expected 3 to be 4"}
CARGO = {
    "rates::far_zone": "called `Result::unwrap()` on an `Err` value: ParseIntError { kind: InvalidDigit }",
    "rates::light": "assertion `left == right` failed; left: 3; right: 4",
}
GO = {"TestLight": "Rate(1) = 3, want 4", "TestZones/far_zone": "no such zone"}
UNITTEST = {
    "test_rates.Rates.test_far_zone": "KeyError: 'far'",
    "test_rates.Rates.test_light": "AssertionError: Lists differ: [3] != [4]",
}


def log(name):
    return (RUNS / f"{name}.txt").read_text()


@pytest.mark.parametrize(
    ("name", "passed"),
    {
        "jest-passes": 1,
        "vitest-passes": 1,
        "cargo-passes": 2,
        "go-passes": None,
        "go-passes-verbosely": 1,
        "unittest-passes": 1,
    }.items(),
)
def test_a_pass_has_nothing_to_complain_of(tmp_path, name, passed):
    summary = summary_of(tmp_path, iterations(log(name)))
    (run,) = summary.iterations
    assert (summary.outcome, run.runner, run.passed, run.failed) == ("SUCCESS", name.split("-")[0], passed, 0)
    assert summary.what_didnt_work + summary.recommendations + summary.notes == []
    assert "0 tests" not in summary.outcome_reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "passed", "failures"),
    [
        ("jest-fails", 1, JEST),
        ("jest-fails-verbosely", 1, JEST),
        ("vitest-fails", 1, VITEST),
        ("vitest-fails-verbosely", 1, VITEST),
        ("cargo-fails", 1, CARGO),
        ("cargo-fails-quietly", 1, CARGO),
        ("go-fails", None, GO),
        ("go-fails-verbosely", 1, GO),
        ("go-panics", None, {"TestFar": "panic: runtime error: index out of range [3] with length 0"}),
        ("unittest-fails", 1, UNITTEST),
        ("unittest-fails-verbosely", 1, UNITTEST),
    ],
)
def test_each_failure_has_its_error(tmp_path, name, passed, failures, encoding):
    (run,) = summary_of(tmp_path, iterations(log(name).replace("\n", "\r\n").encode(encoding))).iterations
    assert (run.outcome, run.problem, run.passed, run.failed) == ("FAILURE", None, passed, len(failures))
    assert {failure.test: failure.error for failure in run.failures} == failures


@pytest.mark.parametrize(
    ("name", "problem", "said"),
    [
        ("jest-broken", "collection-error", "Make zones.test.js importable first: Cannot find module './absent'"),
        ("vitest-broken", "collection-error", "Make zones.test.js importable first: Error: Cannot find module"),
        ("cargo-broken", "collection-error", "Make src/lib.rs compile first: error[E0425]: cannot find function"),
        ("go-broken", "collection-error", "Make post/zones compile first: zones/zones_test.go:2:11: undefined"),
        ("unittest-broken", "collection-error", "Make test_zones importable first: ModuleNotFoundError"),
        ("vitest-unhandled", "crash", "Error: lost"),
        ("cargo-aborts", "crash", "SIGABRT"),
        *((f"{tool}-no-tests", "no-tests", "ran no test") for tool in ("jest", "vitest", "cargo", "go", "unittest")),
    ],
)
def test_passing_tests_do_not_hide_a_problem(tmp_path, name, problem, said):
    summary = summary_of(tmp_path, iterations(log(name)))
    assert (summary.outcome, summary.iterations[0].problem) == ("FAILURE", problem)
    assert said in f"{summary.outcome_reason} {summary.recommendations[0]}"


@pytest.mark.parametrize(
    ("name", "coverage", "target", "advice"),
    [
        ("jest-covers", 60, 95, ["To reach 95%, cover rates.js lines 3-6 (011-green-phase.txt)."]),
        ("vitest-covers", 28.57, 95, ["To reach 95%, cover rates.js lines 3-7 (011-green-phase.txt)."]),
        (
            "go-fails-covered",
            100,
            None,
            ["Start with TestLight, which fails with Rate(1) = 3, want 4 (011-green-phase.txt)."],
        ),
        ("go-covers", 66.7, None, []),
    ],
)
def test_coverage(tmp_path, name, coverage, target, advice):
    summary = summary_of(tmp_path, iterations(log(name)))
    assert (summary.coverage_final, summary.coverage_target, summary.recommendations) == (coverage, target, advice)
    assert summary.outcome == ("SUCCESS" if name == "go-covers" else "FAILURE")


@pytest.mark.parametrize("path", sorted(RUNS.glob("*-fails*.txt")), ids=lambda path: path.stem)
def test_a_failing_log_that_is_cut_off_anywhere_is_no_success(tmp_path, path):
    lines = path.read_text().splitlines(keepends=True)
    for end in range(len(lines)):
        assert b"**SUCCESS" not in render(make_folder(tmp_path, iterations("".join(lines[:end]))))[".md"]


@pytest.mark.parametrize(
    ("output", "outcome", "passed"),
    [
        (pytest_output(95) + log("jest-fails"), "FAILURE", 13),
        (log("cargo-fails") + pytest_output(95), "FAILURE", 13),
        (log("vitest-passes") + log("unittest-passes") + log("go-no-tests"), "SUCCESS", 2),
        (f"=== test session starts ===\n{log('jest-fails')}{pytest_output(95)}", "SUCCESS", 12),
        (f"running 3 tests\n=== RUN pytest\nRan 3 tests in 0.1s\n{pytest_output(95)}", "SUCCESS", 12),
        (pytest_output(95) + "running 3 tests", "FAILURE", None),
    ],
    ids=["after-pytest", "before-pytest", "one-finds-none", "printed-by-a-test", "only-alike", "cut-off"],
)
def test_several_runners_in_one_log(tmp_path, output, outcome, passed):
    (run,) = summary_of(tmp_path, iterations(output)).iterations
    assert (run.outcome, run.passed) == (outcome, passed)


@pytest.mark.parametrize("output", ["Finished in 0.2 seconds\n3 examples, 0 failures", "ok\n" * 9 + "says not found"])
def test_output_that_no_reader_knows_is_unknown(tmp_path, output):
    summary = summary_of(tmp_path, iterations(output))
    assert (summary.outcome, summary.recommendations, summary.what_didnt_work) == ("UNKNOWN", [], [])
    assert "is not the output of a known test runner" in summary.notes[0]

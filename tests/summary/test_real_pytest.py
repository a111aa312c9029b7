"""Test runs whose output real pytest and pytest-cov printed."""

import os
import subprocess
import sys

import pytest

from tests.summary.artifacts import iterations, summary_of

RATES = """\
def rate(weight):
    price = 3
    if weight > 10:
        price = 9
    return price


def surcharge(zone):
    return {"far": 2}[zone]
"""
IMPORT = "import pytest\nfrom post.rates import rate, surcharge\n"
HEAVY = "def test_heavy(): assert rate(11) == 9\n"
PASSING = IMPORT + HEAVY + "def test_far(): assert surcharge('far') == 2\n"
FAILING = f"""{IMPORT}{HEAVY}
class TestLight:
    @pytest.mark.parametrize("label", ["a - b"])
    def test_price(self, label):
        print("TOTAL 1 0 100%")
        try:
            int(label)
        except ValueError:
            raise RuntimeError("this message is far too long for the short summary to print whole")

@pytest.fixture
def tariff(): raise OSError("no tariff")
def test_tariff(tariff): pass
"""


def run_pytest(tmp_path, tests, *options, cov="post"):
    project = tmp_path / "project"
    (project / "post").mkdir(parents=True)
    (project / "post/rates.py").write_text(RATES)
    (project / "test_rates.py").write_text(tests)
    (project / "pytest.ini").write_text("[pytest]\n")
    coverage = [f"--cov={cov}", "--cov-report=term-missing", "--cov-fail-under=95"]
    # Nothing is inherited: the outer run's coverage, xdist and CI variables all change what pytest prints.
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), "COLUMNS": "80", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "pytest_cov", *coverage, *options]
    output = subprocess.run(command, cwd=project, env=environment, capture_output=True, timeout=120)
    return summary_of(tmp_path, iterations(output.stdout + output.stderr))


@pytest.mark.parametrize("option", ["-ra", "-q", "-qq"])
def test_passing_run(tmp_path, option):
    summary = run_pytest(tmp_path, PASSING, option)
    assert (summary.outcome, summary.coverage_final, summary.coverage_target) == ("SUCCESS", 100, 95)
    assert (summary.iterations[0].passed, summary.what_didnt_work, summary.recommendations) == (2, [], [])


@pytest.mark.parametrize("option", ["-ra", "-q", "-qq", "-v", "--color=yes", "-rN"])
def test_failing_run_gives_each_error_whole(tmp_path, option):
    summary = run_pytest(tmp_path, FAILING, option)
    (run,) = summary.iterations
    assert (summary.outcome, run.coverage, run.passed, run.failed) == ("FAILURE", 85.71, 1, 2)
    assert summary.coverage_gaps[0].missing_lines == ["post/rates.py: 9"]
    assert {failure.test.rpartition("test_")[2]: failure.error for failure in run.failures} == {
        "price[a - b]": "RuntimeError: this message is far too long for the short summary to print whole",
        "tariff": "OSError: no tariff",
    }


def test_branch_coverage(tmp_path):
    summary = run_pytest(tmp_path, PASSING, "--cov-branch")
    assert (summary.outcome, summary.coverage_final, summary.iterations[0].statements) == ("FAILURE", 88.89, 7)
    assert summary.coverage_gaps[0].missing_lines == ["post/rates.py: 3->5"]


@pytest.mark.parametrize(
    ("tests", "error"),
    [("import absent\n", "ModuleNotFoundError: No module named 'absent'"), ("def (:\n", "SyntaxError: invalid syntax")],
)
def test_collection_error(tmp_path, tests, error):
    summary = run_pytest(tmp_path, tests)
    assert (summary.outcome, summary.coverage_gaps) == ("FAILURE", [])
    assert f"collection error: test_rates.py ({error})" in summary.what_didnt_work[0]
    assert summary.recommendations == [f"Make test_rates.py importable first: {error} (011-green-phase.txt)."]


def test_no_data_is_not_zero_percent(tmp_path):
    summary = run_pytest(tmp_path, PASSING, cov="misspelt")
    assert (summary.outcome, summary.coverage_final, summary.iteration_count) == ("UNKNOWN", None, 1)
    assert "misspelt was never imported" in summary.what_didnt_work[0]


def test_file_given_to_cov_is_not_blamed_on_a_missing_import(tmp_path):
    (cause,) = run_pytest(tmp_path, PASSING, cov="post/rates.py").what_didnt_work
    assert "was given the file post/rates.py" in cause and "never imported" not in cause


def test_interrupted_run_is_no_success(tmp_path):
    summary = run_pytest(tmp_path, PASSING + "def test_stop(): raise KeyboardInterrupt\n")
    assert (summary.outcome, summary.iterations[0].problem) == ("FAILURE", "interrupted")


def test_unknown_option_is_quoted(tmp_path):
    summary = run_pytest(tmp_path, PASSING, "--bogus")
    assert "unrecognized arguments: --bogus" in summary.outcome_reason

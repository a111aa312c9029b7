import pytest

from cleanupd.summary.failing_tests import shorten_error
from cleanupd.summary.stored import render
from tests.summary.artifacts import iterations, make_folder, pytest_output, summary_of, wide_output

ZONE = {"test_zone": "KeyError: 'zone'"}
OWN = {"post/rates.py": (100, 3)}
OTHERS = {f"post/other{number}.py": (200 + number, 190 + number) for number in range(20)}


def kinds(summary):
    return [diagnosis.kind for diagnosis in summary.diagnoses]


def each_failing_with(error, passed=0):
    return pytest_output(20, passed=passed, failing={name: error.format(name) for name in ("test_a", "test_b")})


@pytest.mark.parametrize(
    ("error", "passed", "is_placeholder"),
    [
        ("AssertionError: RED: {} not implemented", 3, True),
        ("Failed: TODO {}", 3, True),
        ("AssertionError: not written yet", 3, True),
        ("NotImplementedError: {}", 3, True),
        ("AssertionError: fill in {}", 0, True),
        ("AssertionError: snapshot of {} differs", 3, False),
        ("NotImplementedError: rates are not implemented", 0, False),
        ("AssertionError: assert 'pending' == 'not implemented'", 0, False),
        ("FileNotFoundError: no file for {}", 0, False),
        ("AssertionError: nothing in /tmp/run/{}0/out", 0, False),
    ],
)
def test_placeholder_tests(tmp_path, error, passed, is_placeholder):
    summary = summary_of(tmp_path, iterations(*[each_failing_with(error, passed)] * 3))
    assert kinds(summary) == ["placeholder-tests"] * is_placeholder
    assert summary.recommendations[0].startswith("Write real tests") == is_placeholder
    assert "To reach" not in str(summary.recommendations)


def test_placeholders_do_not_hide_a_real_failure(tmp_path):
    failing = {"test_a": "AssertionError: TDD: test_a", "test_b": "AssertionError: TDD: test_b"} | ZONE
    summary = summary_of(tmp_path, iterations(pytest_output(60, failing=failing)))
    assert summary.diagnoses[0].text.startswith("2 of the 3 failing tests of iteration 1 are unwritten placeholders")
    assert summary.recommendations[1].startswith("Start with test_zone")


def test_placeholders_that_were_written_later_are_no_trouble(tmp_path):
    summary = summary_of(tmp_path, iterations(each_failing_with("Failed: TODO {}"), pytest_output(95)))
    assert (summary.diagnoses, summary.recommendations) == ([], [])


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        ([wide_output(OWN | OTHERS)], "barely run 20 of its 21 files"),
        ([wide_output(OWN), wide_output(OWN | OTHERS)], "against 100 at 97% in iteration 1, while post/rates.py is"),
        ([wide_output(OTHERS, "9 failed")], "barely run 20 of its 20 files"),
        ([wide_output({"post/labels.py": (40, 40)})], "tests pass, yet they run none of it"),
    ],
)
def test_the_wrong_scope_gets_no_advice_on_lines(tmp_path, outputs, said):
    summary = summary_of(tmp_path, iterations(*outputs))
    assert kinds(summary) == ["wrong-scope"] and said in summary.diagnoses[0].text
    (advice,) = summary.recommendations
    assert advice.startswith("Point --cov at")


@pytest.mark.parametrize(
    ("outputs", "advice"),
    [
        ([wide_output({f"post/m{n}.py": (100, 30 - n) for n in range(20)})], ["To reach 90%, cover post/m0.py"]),
        ([wide_output(OWN | {"post/labels.py": (40, 40)})], ["The tests barely run post/labels.py. Test it or"]),
        ([wide_output({"post/rates.py": (20, 9)}), wide_output(OWN)], []),
        ([wide_output(dict(list(OTHERS.items())[:4]), "9 failed")], []),
        ([pytest_output(70), "pytest: not found"], ["Install"]),
    ],
    ids=["thin-all-over", "one-idle-file", "the-code-grew", "failing-tests-run-little", "stale-measurement"],
)
def test_a_scope_that_may_be_right(tmp_path, outputs, advice):
    summary = summary_of(tmp_path, iterations(*outputs))
    assert summary.diagnoses == []
    assert [one[: len(start)] for one, start in zip(summary.recommendations, advice, strict=True)] == advice


@pytest.mark.parametrize(
    ("last", "diagnosis", "is_mended"),
    [
        (
            "tests\\test_rates.py::test_zone XFAIL (later) [9%]\n12 passed, 1 xfailed in 1s",
            "test_zone failed, and",
            False,
        ),
        ("XFAIL tests/test_rates.py::test_zone - later\n12 passed, 1 xfailed in 1s", "test_zone failed, and", False),
        ("12 passed, 1 xfailed in 1s", "Failures seem to have been marked XFAIL", False),
        ("tests/test_rates.py::test_new XFAIL\n13 passed, 1 xfailed in 1s", None, True),
        ("12 passed, 1 skipped in 1s", None, False),
        ("12 passed in 1s", None, False),
        ("13 passed in 1s", None, True),
    ],
)
def test_a_test_that_stops_failing_is_not_always_mended(tmp_path, last, diagnosis, is_mended):
    summary = summary_of(tmp_path, iterations(pytest_output(95, failing=ZONE, target=None), last))
    assert [one.text.startswith(diagnosis) for one in summary.diagnoses] == ([True] if diagnosis else [])
    assert ("test_zone" in str(summary.what_worked)) == is_mended


def test_a_run_of_nothing_but_xfail(tmp_path):
    summary = summary_of(tmp_path, iterations("=== 9 xfailed in 1s ==="))
    assert (summary.outcome, kinds(summary), len(summary.recommendations)) == ("FAILURE", ["xfail"], 1)


LIVE = "FAILED tests/test_live.py::test_post - OSError: no printer\n1 failed in 1s"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"012-e2e-results.txt": LIVE}, "The end-to-end run failed; 1 test failed: test_post (OSError: no printer)"),
        ({"010-e2e-results.txt": LIVE}, "The end-to-end run failed, and was not repeated"),
        ({"012-e2e-results.txt": LIVE, "013-e2e-results.txt": "1 passed in 1s"}, None),
        ({"012-e2e-results.txt": "=== 12 deselected in 1s ==="}, None),
        ({"009-e2e-results.txt": LIVE, "010-lld.md": "a new run"}, None),
    ],
)
def test_the_last_end_to_end_run(tmp_path, files, said):
    folder = make_folder(tmp_path, iterations(pytest_output(95)) | files)
    text = render(folder)[".md"].decode()
    assert "**SUCCESS.**" in text
    assert f"## Diagnosis\n- {said}" in text if said else "Diagnosis" not in text
    assert ("But the end-to-end run failed" in text) == bool(said)


@pytest.mark.parametrize(
    ("error", "short"),
    [
        (
            "AttributeError: <module 'post.zones.abroad.tables' from '/srv/post/zones/abroad/tables.py'> has no 'rate'",
            "AttributeError: <module 'post.zones.abroad.tables'> has no 'rate'",
        ),
        (
            "ImportError: cannot import name 'rate' (C:\\work\\checkouts\\post\\zones\\abroad\\tables.py)",
            "ImportError: cannot import name 'rate' (…\\tables.py)",
        ),
        (
            "ValueError: " + "blah " * 900 + "is no zone",
            "ValueError: blah blah blah b…blah blah blah blah blah blah is no zone",
        ),
    ],
)
def test_a_long_error_keeps_its_point(tmp_path, error, short):
    assert shorten_error(error, 70) == short
    summary = summary_of(tmp_path, iterations(pytest_output(95, failing={"test_a": error})))
    assert error[-10:] in summary.recommendations[0]


@pytest.mark.parametrize(("error", "blames_cov"), [("Failed: TODO {}", False), ("KeyError: 'zone'", True)])
def test_placeholders_explain_why_nothing_was_measured(tmp_path, error, blames_cov):
    output = "CoverageWarning: No data was collected. (no-data-collected)\n" + each_failing_with(error)
    summary = summary_of(tmp_path, iterations(output))
    assert ("--cov" in str(summary.recommendations)) == blames_cov

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from cleanupd.cli.learnings import learnings
from cleanupd.errors import UsageError
from cleanupd.summary.learnings import learn
from cleanupd.summary.learnings_text import report_lines
from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews

FORMAT_1 = Path(__file__).with_name("summary-format-1.json")


@pytest.fixture
def done(tmp_path):
    done = tmp_path / "done"
    slow = pytest_output(60, failing={"test_slow": "OSError: port 8001 is taken", "test_a": "assert 1 == 2"})
    fast = pytest_output(60, failing={"test_fast": "OSError: port 9002 is taken", "test_b": "assert 3 == 4"})
    make_folder(done, iterations(slow, "timed out", pytest_output(95)), "9-testing")
    make_folder(done, iterations(fast, fast, "timed out") | {"001-lld.md": "# Zone rates"}, "10-testing")
    make_folder(done, iterations(pytest_output(99)), "11-testing")
    make_folder(done, reviews(json_verdict("REVISE", "No retry test"), json_verdict("APPROVED")), "12-lld")
    make_folder(done, reviews(json_verdict("REVISE", "Still no retry tests", summary="Too thin")), "13-lld")
    make_folder(done, {}, "empty")
    return done


def names(found):
    return [Path(one.folder).name for one in found]


def test_the_overview(done):
    assert list(report_lines(learn([done]))) == [
        "6 archived folders: 3 succeeded, 2 failed, 1 unknown.",
        "Success rate: 60% of the 5 with a known outcome.",
        "Iterations to the coverage target: median 2 in 2 folders, at most 3 (9-testing).",
        "Stalls: 10-testing (iteration 2).",
        "",
        "Failures in more than one folder:",
        "  timeout",
        "    2 folders: 9-testing, 10-testing",
        "  OSError: port 8001 is taken",
        "    2 folders: 9-testing, 10-testing",
        "",
        "Objections in more than one folder:",
        "  Still no retry tests",
        "    2 folders: 12-lld, 13-lld",
    ]
    assert list(done.rglob("learning-summary*")) == []


@pytest.mark.parametrize(
    ("words", "folders"),
    [
        (["TEST_SLOW"], ["9-testing"]),
        (["port", "zone"], ["10-testing"]),
        (["retry", "too thin"], ["13-lld"]),
        (["post\\rates.py", "11-testing"], ["11-testing"]),
        (["coverage_gaps"], []),
        (["done"], []),
        ([".*"], []),
    ],
)
def test_a_search_needs_every_word_in_what_a_summary_says(done, words, folders):
    learned = learn([done], words)
    assert (names(learned.matches), learned.folders) == (folders, len(folders))


def test_a_match_shows_its_evidence(done):
    lines = list(report_lines(learn([done], ["test_slow", "port"])))
    assert lines[0] == f"{done}/9-testing"
    assert lines[2] == "  tests/test_rates.py::test_slow failed: OSError: port 8001 is taken (011-green-phase.txt)."
    assert list(report_lines(learn([done], ["a", "zebra"]))) == ["No archived summary contains 'a' and 'zebra'."]


def test_the_command_prints_text_or_json(done, monkeypatch):
    monkeypatch.setitem(sys.modules, "cleanupd.cli.context", SimpleNamespace(archive_directories=lambda: [done]))
    (done / "11-testing/learning-summary.json").write_text("damaged")
    overview = CliRunner().invoke(learnings)
    assert overview.stdout.startswith("6 archived folders") and "cannot be used" in overview.stderr
    found = json.loads(CliRunner().invoke(learnings, ["test_slow", "--json"]).stdout)
    assert [match["folder"] for match in found["matches"]] == [f"{done}/9-testing"]


def test_an_empty_word_is_a_usage_error(done):
    with pytest.raises(UsageError, match="empty"):
        learn([done], [" "])


def test_nothing_archived_has_no_rate(tmp_path):
    learned = learn([tmp_path / "done"])
    assert (learned.folders, learned.success_rate, learned.median_iterations_to_target) == (0, None, None)
    assert next(report_lines(learned)).startswith("No lineage has been archived yet.")


def test_only_unknown_outcomes_have_no_rate(tmp_path):
    make_folder(tmp_path, {})
    assert "rate" not in " ".join(report_lines(learn([tmp_path])))


def test_loose_files_symlinks_and_scratch_folders_are_no_lineage(done):
    (done / "README.md").write_text("x")
    (done / "latest").symlink_to("9-testing")
    (done / ".cleanupd-copy").mkdir()
    learned = learn([done, done, done / "README.md"])
    assert learned.folders == 6 and "Not a directory" in learned.notes[0]


def test_folders_of_several_repos_are_told_apart_and_long_lists_are_cut(tmp_path):
    failing = {f"test_{n}": "assert False" for n in range(12)}
    files = iterations(pytest_output(80, failing=failing), pytest_output(4, statements=4000))
    archives = [make_folder(tmp_path / repo / "done", files).parent for repo in ("app", "site")]
    lines = list(report_lines(learn(archives)))
    assert "  the measured scope changed" in lines and "  and 3 more; --json has them all." in lines
    assert "    2 folders: app/done/7-testing, site/done/7-testing" in lines


def test_a_summary_written_by_the_first_release_is_read(tmp_path):
    """The sample is never regenerated. Its folder has no artifacts, so all this comes from the file."""
    make_folder(tmp_path, {"learning-summary-10.json": FORMAT_1.read_bytes(), "learning-summary-9.json": "older"})
    learned = learn([tmp_path], ["KeyError", "unbounded", "issue-closed"])
    assert [(one.title, one.outcome) for one in learned.matches] == [("Zone rates", "SUCCESS")]
    assert (learned.stalls[0].iteration, learned.median_iterations_to_target, learned.notes) == (2, 4, [])


@pytest.mark.parametrize(
    "stored",
    [
        b"",
        b"[]",
        b'{"format": 1}',
        b"\xff\xfe",
        b'{"x":' * 50_000,
        FORMAT_1.read_bytes()[:-9],
        FORMAT_1.read_bytes().replace(b'"format": 1', b'"format": 99'),
    ],
    ids=["empty", "array", "partial", "binary", "deep", "cut", "newer"],
)
def test_a_summary_that_cannot_be_used_is_made_again_in_memory(tmp_path, stored):
    folder = make_folder(tmp_path, iterations(pytest_output(10)) | {"learning-summary.json": stored})
    learned = learn([tmp_path])
    assert learned.outcomes["FAILURE"] == 1 and "cannot be used" in learned.notes[0]
    assert [path.read_bytes() for path in folder.glob("learning-summary*")] == [stored]

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from cleanupd.cli.learnings import learnings
from cleanupd.errors import UsageError
from cleanupd.summary.lessons import learnings as patterns
from cleanupd.summary.lessons.brief import brief, has_lessons
from cleanupd.summary.lessons.learnings import search_archives
from cleanupd.summary.lessons.report import report_lines
from cleanupd.summary.model import ArchiveNote
from cleanupd.summary.stored import render
from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews

FORMAT_1 = Path(__file__).with_name("summary-format-1.json")


def compute_learnings(archives, words=(), cache=None):
    return patterns.compute_learnings(search_archives(archives, words, cache))


def titled(done, titles):
    for number, title in enumerate(titles, 1):
        make_folder(done, {"001-issue.md": f"# {title}"}, f"{number}-lld")
    return [done]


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
    assert list(report_lines(search_archives([done]))) == [
        "6 archived folders: 3 succeeded, 2 failed, 1 unknown.",
        "Success rate: 60% of the 5 with a known outcome.",
        "Iterations to the coverage target: median 2 in 2 folders, at most 3 (9-testing).",
        "Stalls: 10-testing (iteration 2).",
        "",
        "Failures in more than one issue:",
        "  timeout",
        "    2 issues: 9-testing, 10-testing",
        "  OSError: port N is taken",
        "    2 issues: 9-testing, 10-testing",
        "",
        "Objections in more than one issue:",
        "  Still no retry tests",
        "    2 issues: 12-lld, 13-lld",
    ]
    assert list(done.rglob("learning-summary*")) == []


@pytest.mark.parametrize(
    ("words", "folders"),
    [
        (["TEST_SLOW"], ["9-testing"]),
        (["port", "zone"], ["10-testing"]),
        (["retry", "too thin"], ["13-lld"]),
        (["post\\rates.py", "11-testing"], ["11-testing"]),
        (["st_slo"], ["9-testing"]),
        (['"', "NEAR(", "a:b*", "\udcff"], []),
        (["coverage_gaps"], []),
        (["done"], []),
        ([".*"], []),
    ],
)
def test_a_full_match_has_every_word_in_what_a_summary_says(done, words, folders):
    learned = compute_learnings([done], words)
    assert names(match for match in learned.matches if not match.missing_words) == folders
    assert learned.folders == len(learned.matches)


def test_a_match_shows_its_evidence(done):
    lines = list(report_lines(search_archives([done], ["test_slow", "port"])))
    assert lines[0] == f"{done}/9-testing"
    assert lines[2] == "  tests/test_rates.py::test_slow failed: OSError: port 8001 is taken (011-green-phase.txt)."
    assert list(report_lines(search_archives([done], ["a", "zebra", "yak"]))) == [
        "No archived summary contains 'zebra' or 'yak'."
    ]


def test_the_command_prints_text_or_json(done, monkeypatch):
    monkeypatch.setattr("cleanupd.operations.lookups.find_archives", lambda *_: ([done], 0))
    (done / "11-testing/learning-summary.json").write_text("damaged")
    overview = CliRunner().invoke(learnings)
    assert overview.stdout.startswith("6 archived folders") and "cannot be used" in overview.stderr
    found = json.loads(CliRunner().invoke(learnings, ["test_slow", "--json"]).stdout)
    assert [match["folder"] for match in found["matches"]] == [f"{done}/9-testing"]


def test_an_empty_word_is_a_usage_error(done):
    with pytest.raises(UsageError, match="empty"):
        compute_learnings([done], [" "])


def test_nothing_archived_has_no_rate(tmp_path):
    learned = compute_learnings([tmp_path / "done"])
    assert (learned.folders, learned.success_rate, learned.median_iterations_to_target) == (0, None, None)
    assert next(report_lines(search_archives([tmp_path / "done"]))).startswith("No lineage has been archived yet.")


def test_only_unknown_outcomes_have_no_rate(tmp_path):
    make_folder(tmp_path, {})
    assert "rate" not in " ".join(report_lines(search_archives([tmp_path])))


def test_loose_files_symlinks_and_scratch_folders_are_no_lineage(done):
    (done / "README.md").write_text("x")
    (done / "latest").symlink_to("9-testing")
    (done / ".cleanupd-copy").mkdir()
    learned = compute_learnings([done, done, done / "README.md"])
    assert learned.folders == 6 and "Not a directory" in learned.notes[0]


def test_folders_of_several_repos_are_told_apart_and_long_lists_are_cut(tmp_path):
    failing = {f"test_{n}": "assert False" for n in range(12)}
    files = iterations(pytest_output(80, failing=failing), pytest_output(4, statements=4000))
    archives = [make_folder(tmp_path / repo / "done", files).parent for repo in ("app", "site")]
    lines = list(report_lines(search_archives(archives)))
    assert "  the measured scope changed" in lines and "  and 3 more; --json has them all." in lines
    assert "    2 issues: app/done/7-testing, site/done/7-testing" in lines


def test_a_summary_written_by_the_first_release_is_read(tmp_path):
    """The sample is never regenerated. Its folder has no artifacts, so all this comes from the file."""
    make_folder(tmp_path, {"learning-summary-10.json": FORMAT_1.read_bytes(), "learning-summary-9.json": "older"})
    learned = compute_learnings([tmp_path], ["KeyError", "unbounded", "issue-closed"])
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
    learned = compute_learnings([tmp_path])
    assert learned.outcomes["FAILURE"] == 1 and "cannot be used" in learned.notes[0]
    assert [path.read_bytes() for path in folder.glob("learning-summary*")] == [stored]


@pytest.mark.parametrize("sample", ["summary-format-2.json", "summary-format-2-analysis-2.json"])
def test_a_summary_of_format_2_is_read(tmp_path, sample):
    """The samples are never regenerated."""
    make_folder(tmp_path, {"learning-summary.json": FORMAT_1.with_name(sample).read_bytes()})
    learned = compute_learnings([tmp_path], ["XFAIL", "unbounded"])
    assert [(one.title, one.missing_words) for one in learned.matches] == [("Zone rates", [])] and learned.notes == []


@pytest.mark.parametrize("has_artifacts", [True, False])
def test_the_mistakes_of_format_1_are_not_repeated(tmp_path, has_artifacts):
    """The first release wrote this sample, and took the praise in its two reviews for an objection."""
    stored = FORMAT_1.with_name("summary-format-1-praise.json").read_bytes()
    praise = "Verdict: APPROVED\n## Tier 2\n- [ ] **Test Traceability:** PASS (100%)"
    for name in ("7-lld", "8-lld"):
        make_folder(
            tmp_path, {"learning-summary.json": stored} | (reviews(praise, praise) if has_artifacts else {}), name
        )
    learned = compute_learnings([tmp_path], ["settle", "issue-closed"])
    assert (learned.folders, learned.recurring_objections) == (2, [])
    assert bool(learned.matches[0].recommendations) != has_artifacts
    assert [path.read_bytes() for path in tmp_path.glob("*/learning-summary*")] == [stored] * 2


def test_whole_words_come_first_and_then_titles(tmp_path):
    titled(tmp_path, ["Speed up the database", "Tabs in labels", "Zone rates", "Stable rates", "Other"])
    make_folder(tmp_path, reviews(json_verdict("REVISE", "A tab breaks the table")), "3-lld")
    make_folder(tmp_path, reviews(json_verdict("REVISE", "A stable order")), "5-lld")
    found = names(compute_learnings([tmp_path], ["tab"]).matches)
    assert (found[:2], set(found[2:4]), found[4:]) == (["2-lld", "3-lld"], {"1-lld", "4-lld"}, ["5-lld"])


@pytest.mark.parametrize("quoted", [True, False])
def test_a_question_finds_the_folders_with_its_rare_words(tmp_path, quoted):
    archives = titled(tmp_path, ["Retry a failed upload", *["Print the label when asked"] * 15, "Why and how"])
    question = "why are labels printed when uploads retry?"
    matches = compute_learnings(archives, [question] if quoted else question.split()).matches
    assert (names(matches)[0], matches[0].missing_words) == ("1-lld", ["labels", "printed"])
    assert len(matches) == 10 and "17-lld" not in names(matches)


def test_people_see_ten_and_programs_all(tmp_path, monkeypatch):
    archives = titled(tmp_path, ["Zone rates"] * 12 + ["Zone names"])
    monkeypatch.setattr("cleanupd.operations.lookups.find_archives", lambda *_: (archives, 0))

    def run(*options):
        return CliRunner().invoke(learnings, ["zone", "rates", *options])

    assert [run(*options).stdout.count("Zone rates") for options in ([], ["--limit", "11"], ["--json"])] == [10, 11, 12]
    limited = json.loads(run("--json", "--limit", "2").stdout)
    assert (limited["folders"], len(limited["matches"])) == (12, 2)
    assert run("--brief").stdout.startswith("# Lessons from earlier work on zone rates\n")
    assert [run(*options).exit_code for options in (["--limit", "0"], ["--brief", "--json"])] == [2, 2]


def test_too_many_words_are_refused(tmp_path):
    with pytest.raises(UsageError, match="101 words are too many"):
        search_archives([tmp_path], ["word " * 101])


def test_failures_that_say_the_same_thing_are_one_pattern(tmp_path):
    for number, word in enumerate(["not implemented", "is a stub"]):
        failing = {name: f"AssertionError: {name} {word}" for name in ("test_a", "test_b")}
        failing |= {"test_c": f"OSError: no /tmp/run{number}/rates.csv", "test_d": "AssertionError: asse..."}
        make_folder(tmp_path, iterations(pytest_output(20, failing=failing)), f"{number}-testing")
    assert [pattern.text for pattern in compute_learnings([tmp_path]).recurring_failures] == [
        "tests that are unwritten placeholders",
        "OSError: no …/rates.csv",
        "tests/test_rates.py::test_d failed",
    ]


def test_a_brief_has_each_lesson_that_applies_once_with_its_evidence(done):
    assert brief(search_archives([done], ["retry"]))[6:] == [
        '- "Still no retry tests" (13-lld/001-verdict.md). Raised on this topic in 2 issues: 13-lld, 12-lld.',
        "",
        "## Closest work",
        "",
        "- 13-lld (FAILURE)",
        "- 12-lld (SUCCESS)",
    ]
    assert "  - Find the test that hangs" in "\n".join(brief(search_archives([done], ["zone"])))
    general = "\n".join(brief(search_archives([done])))
    assert "tests that hang" in general and "port 8001" in general and "assert" not in general
    assert brief(search_archives([done], ["zebra"])) == ["No archived summary contains 'zebra'."]


@pytest.mark.parametrize(("words", "expected"), [([], True), (["retry"], True), (["empty"], False), (["zebra"], False)])
def test_whether_a_brief_has_lessons(done, words, expected):
    result = search_archives([done], words)
    assert has_lessons(result) == expected == any(line.startswith(('- "', "- **")) for line in brief(result))


def test_a_brief_stays_short_and_inert_whatever_the_folders_hold(tmp_path):
    for number in range(30):
        issues = [" ".join(f"<*w{number}_{item}_{n}*>" for n in range(40)) for item in range(3)]
        files = reviews(json_verdict("REVISE", *issues)) | {"000-lld.md": "# rates " + "[" * 200}
        make_folder(tmp_path, files, f"{number}-{'*' * 200}")
    text = "\n".join(brief(search_archives([tmp_path], ["rates", "`" * 900]), limit=50))
    assert 4000 < len(text) < 6000 and "001-verdict.md" in text and "<*" not in text


def test_the_index_follows_every_change(done, tmp_path):
    def found(word):
        cached = compute_learnings([done], [word], tmp_path / "cache/index.db")
        assert cached == compute_learnings([done], [word])
        return names(cached.matches)

    assert found("zebra") == []
    folder = make_folder(done, {"run/001-lld.md": "# Zebra"}, "12-lld")
    assert found("zebra") == ["12-lld"]
    (folder / "run/001-lld.md").write_text("# A yak!")
    assert (found("zebra"), found("yak")) == ([], ["12-lld"])
    for stem, word in (("learning-summary", "walrus"), ("learning-summary-2", "heron")):
        (folder / f"{stem}.json").write_bytes(render(folder, ArchiveNote("finished", word, None))[".json"])
        assert found(word) == ["12-lld"]
    folder.rename(tmp_path / "elsewhere")
    assert found("heron") == []


def test_a_folder_that_has_not_changed_is_not_read_again(done, tmp_path, monkeypatch):
    first = compute_learnings([done], ["retry"], tmp_path / "index.db")
    monkeypatch.delattr("cleanupd.summary.lessons.index.read_digest")
    assert compute_learnings([done], ["retry"], tmp_path / "index.db") == first


@pytest.mark.parametrize("name", ["index.db", "index.db/below-a-file"])
def test_an_index_that_cannot_be_used_changes_no_answer(done, tmp_path, name):
    (tmp_path / "index.db").write_text("not a database " * 99)
    for _ in range(2):
        assert compute_learnings([done], ["retry"], tmp_path / name) == compute_learnings([done], ["retry"])
    assert (tmp_path / "index.db").read_bytes().startswith(b"SQLite") == (name == "index.db")


def test_a_secret_in_a_summary_of_format_1_is_not_shown(tmp_path):
    stored = FORMAT_1.read_text().replace("KeyError", "KeyError ghp_" + "Qx7" * 12)
    learned = compute_learnings([make_folder(tmp_path, {"learning-summary.json": stored}).parent], ["KeyError"])
    assert "KeyError [hidden]" in str(learned) and "Qx7" not in str(learned)


def test_objections_that_share_only_a_title_are_not_said_to_be_one(tmp_path):
    for number, gap in enumerate(["an empty parcel is untested", "nothing rounds the tax"]):
        make_folder(tmp_path, reviews(json_verdict("REVISE", f"Missing Tests: {gap}")), f"{number}-lld")
    (pattern,) = compute_learnings([tmp_path]).recurring_objections
    assert pattern.text == "Missing Tests, for example: nothing rounds the tax"


def test_an_index_serves_several_repos_in_turn(done, tmp_path, monkeypatch):
    archives, cache = titled(tmp_path / "other", ["Retry rates"]), tmp_path / "index.db"
    first = [compute_learnings(it, ["retry", "rates"], cache).folders for it in ([done], archives)]
    monkeypatch.delattr("cleanupd.summary.lessons.index.read_digest")
    assert [compute_learnings(it, ["retry", "rates"], cache).folders for it in ([done], archives)] == first == [5, 1]


def test_an_index_with_a_lost_row_is_made_again(done, tmp_path):
    first = compute_learnings([done], ["retry"], tmp_path / "index.db")
    with closing(sqlite3.connect(tmp_path / "index.db")) as index, index:
        index.execute("DELETE FROM digests")
    assert compute_learnings([done], ["retry"], tmp_path / "index.db") == first


def blocked_on(done, objection, name, title="Zone rates"):
    files = {"001-issue.md": f"# {title}", "002-verdict.md": json_verdict("REVISE", objection)}
    return make_folder(done, files | iterations("timed out"), name)


@pytest.mark.parametrize(
    "reruns", [("7-lld", "7-lld-n1", "7-testing", "7-testing-2"), ("zones", "zones-n1", "zones-2")], ids=["7", "zones"]
)
def test_the_reruns_of_one_issue_count_once(tmp_path, reruns):
    for name in reruns:
        blocked_on(tmp_path, "No cap", name)
    learned = compute_learnings([tmp_path])
    assert (learned.recurring_objections, learned.recurring_failures) == ([], [])
    assert not has_lessons(search_archives([tmp_path]))

    blocked_on(tmp_path, "No cap", "8-lld")
    for number in (1, 2, 3):
        blocked_on(tmp_path, "Floats lose cents", f"{number}-lld")
    found = [(it.text, it.issues, len(it.folders)) for it in compute_learnings([tmp_path]).recurring_objections]
    assert found == [("Floats lose cents", 3, 3), ("No cap", 2, len(reruns) + 1)]
    assert "Raised on this topic in 2 issues" in "\n".join(brief(search_archives([tmp_path])))


def test_folders_of_one_year_are_not_one_issue(tmp_path):
    for name in ("2031-04-05-rates", "2031-04-06-rates"):
        blocked_on(tmp_path, "No cap", name)
    assert [pattern.issues for pattern in compute_learnings([tmp_path]).recurring_objections] == [2]


@pytest.mark.parametrize(
    ("query", "folders"),
    [
        ("add invoice export", []),
        ("fixing tests for new invoices", []),
        ("port", []),
        ("add a label printer", ["20-lld"]),
        ("support labels and stickers in colour", ["20-lld"]),
        ("cut an invoice in two at a label for the tax report", []),
        ("rounding mistakes", ["21-lld"]),
        ("parcel rounding", ["21-lld"]),
        ("add", ["20-lld"]),
    ],
)
def test_a_brief_takes_only_the_folders_that_are_about_its_words(tmp_path, query, folders):
    for number in range(1, 9):
        blocked_on(tmp_path, "A parcel has no weight", f"{number}-lld", "Fix the new zone tests")
    blocked_on(tmp_path, "No margin is set", "20-lld", "Add support for labels")
    blocked_on(tmp_path, "Nothing defines the rounding for a parcel", "21-lld")
    result = search_archives([tmp_path], query.split())
    text = "\n".join(brief(result))
    assert result.digests and sorted(set(re.findall(r"\d+-lld", text))) == folders
    assert has_lessons(result) == bool(folders) == (text != f"No archived folder is about {query}.")


def test_a_brief_keeps_the_reviewers_remedy(tmp_path):
    blocked_on(tmp_path, "The table stays open. " * 40 + "Recommendation: close it on exit.", "7-lld")
    assert 'Recommendation: close it on exit."' in "\n".join(brief(search_archives([tmp_path], ["zone"])))


@pytest.mark.parametrize(("has_artifacts", "outcome"), [(True, "SUCCESS"), (False, "UNKNOWN")])
def test_a_summary_from_an_earlier_analysis_is_made_again_if_it_can_be(tmp_path, has_artifacts, outcome):
    folder = make_folder(tmp_path, {"001-final.md": "Status: APPROVED"}, "2031-04-05-rates")
    stored = json.loads(render(folder)[".json"]) | {"outcome": "UNKNOWN", "issue_number": 2031}
    del stored["analysis_version"]
    (folder / "learning-summary.json").write_text(json.dumps(stored))
    if not has_artifacts:
        (folder / "001-final.md").unlink()
    (match,) = compute_learnings([tmp_path], ["rates"]).matches
    assert (match.outcome, match.issue_number) == (outcome, None)


def test_an_earlier_summary_is_not_made_again_from_files_that_were_withheld(tmp_path):
    folder = make_folder(tmp_path, {"001-issue.md": "# Rates", "002-final.md": "Status: APPROVED"}, "7-lld")
    stored = json.loads(render(folder, withheld=["002-final.md"])[".json"])
    del stored["analysis_version"]
    (folder / "learning-summary.json").write_text(json.dumps(stored))
    assert [match.outcome for match in compute_learnings([tmp_path], ["rates"]).matches] == ["UNKNOWN"]

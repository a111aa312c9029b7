import json

import pytest
from markdown_it import MarkdownIt

from cleanupd.summary.markdown import escape
from cleanupd.summary.model import ArchiveNote
from cleanupd.summary.phrases import quote
from cleanupd.summary.stored import render
from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "<img src=x> [a](b) ![c](d) `e` *f* _g_ ~~h~~ a|b &amp; \\ __init__"


def markdown(tmp_path, files, **options):
    return render(make_folder(tmp_path, files), **options)[".md"].decode()


def test_an_empty_folder_says_so_and_has_every_section(tmp_path):
    text = markdown(tmp_path, {"learning-summary.md": "older", ".cleanupd-x/001-lld.md": "scratch"})
    assert "no artifacts" in text
    assert [line[3:] for line in text.splitlines() if line.startswith("## ")] == [
        "Outcome",
        "Coverage Gap Analysis",
        "Stall Analysis",
        "Key Artifacts",
        "What Worked",
        "What Didn't Work",
        "Recommendations",
    ]


def test_the_archive_note_leaves_the_outcome_alone(tmp_path):
    note = ArchiveNote("issue-closed", "issue #7 was closed", "2031-04-05T06:07:08Z")
    text = markdown(tmp_path, iterations(pytest_output(70)), note=note)
    assert "**FAILURE.**" in text
    assert "Archived: issue #7 was closed (issue-closed; complete since 2031-04-05T06:07:08Z)." in text


def test_the_same_files_give_the_same_bytes_wherever_they_lie(tmp_path):
    files = iterations(pytest_output(70), pytest_output(70)) | reviews(json_verdict("REVISE", "No cap"))
    moved = make_folder(tmp_path / "done", dict(reversed(files.items())), "7-testing-2")
    assert render(make_folder(tmp_path, files)) == render(moved)


def test_a_chart_needs_two_measurements(tmp_path):
    assert "mermaid" not in markdown(tmp_path, iterations(pytest_output(70), "timed out"))
    text = markdown(tmp_path, iterations(pytest_output(70), "timed out", pytest_output(92.5)))
    assert '"Iteration" [1, 3]' in text and "bar [70, 92.5]" in text and "line [90, 90]" in text


def test_alike_iterations_share_a_row_and_a_chart_without_target_has_no_line(tmp_path):
    text = markdown(tmp_path, iterations(*[pytest_output(70, target=None)] * 3))
    cells = "| 70% of 200 statements | 12 | post/rates.py: 31-40, 77 |"
    assert f"| 1-3 (011-green-phase.txt to 013-green-phase.txt) {cells}" in text
    assert "bar [70, 70, 70]" in text and "line [" not in text


def test_a_folder_of_236_files_fits_two_screens_and_its_json_is_whole(tmp_path):
    files = {}
    for n in range(59):
        failing = {f"test_{n}_{k}": f"Error{k}: boom" for k in range(9)}
        files[f"{n:03}-green-phase.txt"] = pytest_output(20 + n, failing=failing)
        files[f"{n:03}-verdict.md"] = json_verdict("APPROVED" if n % 3 == 0 else "REVISE", f"Fault {n}")
        files[f"{n:03}-draft.md"] = ""
        files[f"{n:03}-prompt-rates.py.md"] = pytest_output(1)
    rendered = render(make_folder(tmp_path, files))
    assert len(rendered[".md"].splitlines()) <= 80
    whole = json.loads(rendered[".json"])
    assert [len(whole[key]) for key in ("coverage_gaps", "verdicts", "notes")] == [59] * 3


def test_reviews_show_their_course_and_what_recurred(tmp_path):
    text = markdown(tmp_path, reviews(json_verdict("REVISE", "No cap", "Vague name"), json_verdict("REVISE", "No cap")))
    assert (
        "Blocked twice (001-verdict.md, 002-verdict.md).\n\n"
        "- Open, raised twice: No cap (001-verdict.md, 002-verdict.md).\n"
        "- Vague name (001-verdict.md).\n"
    ) in text


def test_key_artifacts_are_the_latest_and_their_links_survive_odd_names(tmp_path):
    files = {"001-issue.md": "---\nrepo: a/b\n---\n# 7 - Zone rates", "002-draft.md": "x", "003-lld.md": "no title"}
    text = markdown(tmp_path, files | {"run (2) \udcff/001-lld.md": "x"})
    assert text.startswith("# Learning summary for issue 7: Zone rates\n")
    assert "](run%20%282%29%20%FF/001-lld.md): the design, last of 2" in text and "draft" not in text


@pytest.mark.parametrize("text", [HOSTILE, "# title", "- item", "1. item", "> quote", "---", "+ item"])
def test_escaped_text_renders_as_itself(text):
    opening, inline, _ = PARSER.parse(escape(text))
    assert opening.type == "paragraph_open"
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]


def test_no_artifact_adds_markup_or_control_characters(tmp_path):
    said = f"{HOSTILE} \x07\u202e https://example.com"
    files = iterations(pytest_output(70, failing={"test_a": said})) | reviews(json_verdict("REVISE", said))
    text = markdown(tmp_path, files | {"000-lld.md": f"# {said}"})
    inline = [child for token in PARSER.parse(text) for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close", "link_open", "link_close"}
    assert [child.attrs["href"] for child in inline if child.type == "link_open"] == [
        "000-lld.md",
        "011-green-phase.txt",
        "001-verdict.md",
    ]
    assert text.replace("\n", "").isprintable() and "https://" not in text


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("'/home/user/app/a.py'", "'~/app/a.py'"),
        ("/Users/user/a.py", "~/a.py"),
        ("in /root/a.py", "in ~/a.py"),
        ("C:\\Users\\Some User\\a.py", "~\\a.py"),
        ("c:\\\\users\\\\user\\\\a.py", "~\\\\a.py"),
        ("/mnt/c/Users/user/a.py", "~/a.py"),
        ("app/home/views.py GET /users/7 /rooted", "app/home/views.py GET /users/7 /rooted"),
    ],
)
def test_home_directories_are_dropped(path, shown):
    assert quote(path) == shown

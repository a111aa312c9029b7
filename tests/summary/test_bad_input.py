import os

import pytest

from cleanupd.summary.analysis import summarise
from cleanupd.summary.readers.folder import FolderReader
from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews, summary_of

OUTPUT = pytest_output(93.5, failing={"test_name": "ValueError: café"})


@pytest.mark.parametrize(
    ("encoding", "read_as"),
    [
        ("utf-8-sig", None),
        ("cp1252", "Windows-1252"),
        ("utf-16", "UTF-16"),
        ("utf-16-le", "UTF-16-LE"),
        ("utf-16-be", "UTF-16-BE"),
        ("utf-32", "UTF-32"),
    ],
)
def test_other_encodings_read_alike_with_a_note(tmp_path, encoding, read_as):
    files = iterations(OUTPUT.encode(encoding)) | reviews(json_verdict("REVISE", "No cap").encode(encoding))
    summary = summary_of(tmp_path, files)
    assert (summary.coverage_final, summary.iterations[0].failures[0].error) == (93.5, "ValueError: café")
    assert summary.verdicts[0].decision == "BLOCKED"
    assert summary.notes[-1:] == ([f"011-green-phase.txt is not UTF-8, and was read as {read_as}."] if read_as else [])


@pytest.mark.parametrize(
    ("error", "encoding"),
    [
        ("Неверная зона", "cp1251"),
        ("naïve résumé — “quoted”", "cp1252"),
        ("it\u2019s 25°C", "cp1252"),
        ("€5 à ½", "cp1252"),
        ("│├── ✅ →", "utf-8"),
    ],
)
def test_a_few_odd_characters_late_in_a_long_coloured_log(tmp_path, error, encoding):
    passes = "tests/test_a.py::test_a \x1b[32mPASSED\x1b[0m\n" * 3000
    output = passes + pytest_output(93.5, failing={"test_name": f"ValueError: {error}"})
    summary = summary_of(tmp_path, iterations(output.encode(encoding)))
    assert summary.iterations[0].failures[0].error == f"ValueError: {error}"


@pytest.mark.parametrize(
    "output",
    [
        OUTPUT.replace("\n", "\r\r\n"),
        OUTPUT.replace("\n", "\r"),
        OUTPUT.replace(" ", "\t"),
        OUTPUT.replace("TOTAL", "\x1b[1;32mTOTAL\x1b[0m").replace("FAILED", "\x1b]8;;file\x07FAILED"),
        "a stray \0 in a log\n" + OUTPUT,
        "x" * 300_000 + "\n" + OUTPUT,
        "\n" * (65535 - OUTPUT.index("é")) + OUTPUT,
    ],
    ids=["cr-cr-lf", "cr", "tabs", "colour", "nul", "long-line", "character-across-two-reads"],
)
def test_odd_bytes_change_nothing(tmp_path, output):
    assert summary_of(tmp_path / "odd", iterations(output)) == summary_of(tmp_path / "plain", iterations(OUTPUT))


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda path: path.touch(), "is empty"),
        (os.mkfifo, "is not a regular file"),
        (lambda path: path.symlink_to("011-green-phase.txt"), "is a symlink, which is not followed"),
        (lambda path: path.symlink_to("gone"), "is a symlink, which is not followed"),
    ],
)
def test_a_bad_artifact_is_one_note(tmp_path, make, fault):
    folder = make_folder(tmp_path, iterations(pytest_output(95)))
    bad = ["012-green-phase.txt", "013-verdict.md"]
    for name in bad:
        make(folder / name)
    summary, outcome = summarise(folder), "FAILURE" if fault == "is empty" else "UNKNOWN"
    assert summary.notes == [f"{name} {fault}." for name in bad]
    assert (summary.outcome, summary.iteration_count, summary.coverage_final) == (outcome, 2, 95)
    assert [artifact.filename for artifact in summary.key_artifacts] == ["011-green-phase.txt"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.encode() + b"\x93quoted\x94 \x81\x8d\x98",
        lambda text: text.encode("utf-8-sig") + b"caf\xe9",
        lambda text: (text + "\n").encode("utf-16")[:-1],
        lambda text: (" " * 32766 + "\U0001f389\n" + text).encode("utf-16"),
    ],
    ids=["mixed", "mark-and-mixed", "cut", "pair-across-two-reads"],
)
def test_a_few_wrong_bytes_spoil_nothing_else(tmp_path, spoil):
    summary = summary_of(tmp_path, iterations(spoil(OUTPUT)) | reviews(spoil("## Verdict\n[✓] REVISE\n")))
    assert (summary.iterations[0].failures[0].error, summary.verdicts[0].decision) == ("ValueError: café", "BLOCKED")


def test_binary_artifacts_say_nothing_and_are_noted(tmp_path):
    noise = bytes(range(256)) * 9
    summary = summary_of(tmp_path, iterations(noise) | reviews(noise[9:]))
    assert (summary.outcome, summary.verdicts) == ("UNKNOWN", [])
    assert {note.split()[0] for note in summary.notes} == {"001-verdict.md", "011-green-phase.txt"}


def test_a_file_that_vanishes_after_the_listing_is_a_note(tmp_path):
    folder = FolderReader(make_folder(tmp_path, iterations(OUTPUT)))
    (folder.path / "011-green-phase.txt").unlink()
    assert list(folder.lines(folder.artifacts[0])) == []
    assert folder.notes == ["011-green-phase.txt cannot be read (No such file or directory)."]


def test_a_folder_that_cannot_be_listed_is_a_note(tmp_path):
    assert summarise(tmp_path / "gone").notes == ["./ cannot be read (No such file or directory)."]


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads every file")
def test_files_and_subfolders_without_permission_are_notes(tmp_path):
    folder = make_folder(tmp_path, iterations(OUTPUT) | {"legacy/001-lld.md": "x"})
    for name in ("011-green-phase.txt", "legacy"):
        (folder / name).chmod(0)
    notes = summarise(folder).notes
    (folder / "legacy").chmod(0o700)
    assert notes == [f"{name} cannot be read (Permission denied)." for name in ("011-green-phase.txt", "legacy/")]

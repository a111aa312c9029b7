import errno
import json
import os

import pytest
from click.testing import CliRunner

from cleanupd.cli.summarize import summarize
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.summary.model import ArchiveNote
from cleanupd.summary.stored import free_stem, render
from tests.summary.artifacts import iterations, make_folder, pytest_output

NOTE = ArchiveNote("issue-closed", "issue #7 was closed", "2031-04-05T06:07:08Z")


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path, iterations(pytest_output(80, target=None)))


def run(*arguments):
    return CliRunner().invoke(summarize, list(map(str, arguments)), catch_exceptions=False)


def summaries(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name[0].isdigit()}


def archive(folder):
    for suffix, content in render(folder, NOTE, 85).items():
        (folder / f"learning-summary{suffix}").write_bytes(content)


def test_printing_writes_nothing(folder):
    assert run(folder).stdout.encode() == render(folder)[".md"]
    assert json.loads(run(folder, "--json").stdout) == json.loads(render(folder)[".json"])
    assert summaries(folder) == {}


def test_the_current_directory_is_known_by_its_name(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert json.loads(run(".", "--json").stdout)["issue_number"] == 7


@pytest.mark.parametrize("name", ["absent", "011-green-phase.txt"])
def test_what_is_no_folder_is_a_usage_error(folder, name):
    with pytest.raises(UsageError, match="Name one lineage folder"):
        run(folder / name)


def test_writing_twice_adds_nothing(folder):
    assert run(folder, "--write").stdout == f"wrote {folder}/learning-summary.md\n"
    again = run(folder, "--write", "--json")
    assert "is up to date" in again.stderr and json.loads(again.stdout)["format"] == 2
    assert summaries(folder) == {f"learning-summary{suffix}": content for suffix, content in render(folder).items()}


def test_a_folder_that_a_sweep_summarised_gets_nothing_more(folder):
    archive(folder)
    before = summaries(folder)
    assert "is up to date" in run(folder, "--write").stdout
    assert summaries(folder) == before


def test_a_changed_folder_gets_a_second_summary_with_the_archive_note_and_target(folder):
    archive(folder)
    before = summaries(folder)
    (folder / "012-green-phase.txt").write_text(pytest_output(88, target=None))
    run(folder, "--write")
    run(folder, "--write")
    second = {f"learning-summary-2{suffix}": content for suffix, content in render(folder, NOTE, 85).items()}
    assert summaries(folder) == before | second


@pytest.mark.parametrize("name", ["learning-summary.md", "learning-summary.json"])
def test_a_file_of_the_user_is_never_overwritten(folder, name):
    (folder / name).write_text("mine")
    run(folder, "--write")
    run(folder, "--write")
    assert summaries(folder).keys() == {name, "learning-summary-2.md", "learning-summary-2.json"}
    assert (folder / name).read_text() == "mine"


def test_a_dangling_symlink_takes_its_stem(folder):
    (folder / "learning-summary.json").symlink_to("gone")
    assert free_stem(folder) == "learning-summary-2"


def test_a_write_that_was_cut_short_is_finished(folder):
    archive(folder)
    whole = summaries(folder)
    (folder / "learning-summary.md").unlink()
    run(folder, "--write")
    assert summaries(folder) == whole


def refuse_links(monkeypatch, code):
    def link(source, destination):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "link", link)


def test_a_filesystem_without_hard_links_is_written_by_rename(folder, monkeypatch):
    refuse_links(monkeypatch, errno.EPERM)
    run(folder, "--write")
    assert summaries(folder).keys() == {"learning-summary.md", "learning-summary.json"}


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    refuse_links(monkeypatch, errno.ENOSPC)
    with pytest.raises(CleanupdError, match="No space left"):
        run(folder, "--write")
    assert summaries(folder) == {}

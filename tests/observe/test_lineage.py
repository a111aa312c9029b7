import os
import time

from tests.observe.scenes import backdate, items_of, later
from tests.support.github import HOST, PAST
from tests.support.server import Response
from tests.support.users import run_obeying_modes


def test_only_a_final_artifact_in_the_last_run_finishes_a_folder_and_it_needs_no_forge(box, app):
    cases = {
        "1-report": (["001-lld.md", "009-test-report.json"], True),
        "2-filed": (["001-issue.md", "002-filed.json", "003-summary.md"], True),
        "no-number": (["001-filed.json"], True),
        "4-in-last-subfolder": (["001-lld.md", "2031-04-05/001-test-report.json"], True),
        "5-run-again": (["001-lld.md", "002-test-report.json", "003-lld.md"], False),
        "6-newer-subfolder": (["a/001-filed.json", "b/001-draft.md"], False),
        "7-similar-names": (["test-report.json", "001-prompt-test-report.json", "002-approved.json"], False),
        "9-prefixed": (["Mill2-0031-004-filed.json"], False),
        "8-empty": ([], False),
    }
    folders = {app.lineage(name, files=dict.fromkeys(files, "{}")): done for name, (files, done) in cases.items()}
    box.github.intercept = lambda call: Response(status=401)
    assert {path: item.reason for path, item in box.sweep(errors=True).items()} == {
        path: "finished" if done else "forge-unknown" for path, done in folders.items()
    }
    assert [path.exists() for path in folders] == [not done for done in folders.values()]


def test_front_matter_names_the_repo_of_the_issue(box, app):
    plain, url = "---\nrepo: team/other\nissue: 7\n---\n# Café\n", f"https://{HOST}/team/other"
    theirs = {
        **{name: plain.encode(name) for name in ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32")},
        "crlf": plain.replace("\n", "\r\n"),
        "crcrlf": plain.replace("\n", "\r\r\n"),
        "quoted": "\n--- \n\"repo\" : 'Team/Other.git'  # moved\n---\n",
        "capital": "---\nRepo: team/other\n---\n",
        "url": f"---\nrepo: null\nurl: {url}/issues/7\n---\n",
        "url-as-repo": f"---\nrepo: {url}/issues/7\n---\n",
        "title-is-no-yaml": "---\ntitle: Fix: the [thing\nrepo: team/other\nlabels:\n- a\n---\n",
        "on-the-next-line": "---\nrepo:\n  team/other\n---\n",
        "folded": "---\nrepo: >-\n  team/other\n---\n",
        "no-space": "---\nrepo:team/other\n---\n",
        "tab-and-remark": "---\nrepo:\tteam/other (a fork)\n---\n",
        "remark-is-no-yaml": "---\nrepo: team/other (was: team/old)\n---\n",
        "open-quote": '---\nrepo: "team/other\nissue: 7\n---\n',
        "comma": '---\n"repo": "team/other",\n---\n',
        "next-line-indented": "---\nrepo: team/other\n title: Fix it\n---\n",
        "odd-breaks-in-title": "---\ntitle: wait\u2028... then\x0c--- more\nrepo: team/other\n---\n",
        "colour-in-remark": "---\nrepo: team/other\n# \x1b[0m\n---\n",
        "never-closed": "---\nrepo: team/other\n" + "x" * 20000,
    }
    ours = {
        "in-the-body": "---\nissue: 7\n---\nrepo: team/other\n",
        "empty-front-matter": "---\n---\nrepo: team/other\n",
        "ended-by-dots": "---\nissue: 7\n...\nrepo: team/other\n",
        "not-at-the-start": "# Title\n---\nrepo: team/other\n---\n",
        "no-value": "---\nrepo: # none\nurl:\n---\n",
        "nested-key": "---\nsource:\n  repo: team/other\n---\n",
        "binary": bytes(range(256)),
    }
    nobodys = {
        "unknown-repo": "---\nrepo: team/nowhere\n---\n",
        "unknown-host": "---\nrepo: team/other\nurl: https://elsewhere.invalid/team/other/issues/7\n---\n",
        "bad-url": "---\nrepo: team/other\nurl: what\n---\n",
        "list": "---\nrepo:\n  - team/app\n  - team/other\n---\n",
        "deep": "---\nrepo: " + "[" * 600,
        "tag": "---\nrepo: !team/other\n---\n",
        "bad-escape": '---\nrepo: team/other\nurl: "\\UFFFFFFFF"\n---\n',
        "bad-name": "---\nrepo: other\n---\n",
    }
    box.github.host("team/other").issues[7], app.hosted.issues[7] = None, PAST
    expected = {}
    for texts, reason in ((theirs, "issue-open"), (ours, "issue-closed"), (nobodys, "no-issue")):
        for name, text in texts.items():
            expected[app.lineage(f"7-{name}", files={"001-issue.md": text}).name] = reason
    runs = {"001-issue.md": "---\nrepo: team/app\n---\n", "002-issue.md": plain, "003-issue.md": "None here"}
    os.mkfifo(app.lineage("7-newest-that-says", files=runs) / "004-issue.md")
    expected["7-newest-that-says"] = "issue-open"
    assert {path.name: item.reason for path, item in box.sweep().items()} == expected


def test_a_folder_named_by_a_date_is_not_the_issue_of_that_year(box, app):
    numbered, dated = app.lineage("2031-lld", "closed"), app.lineage("2031-04-05-notes")
    assert {path: item.reason for path, item in box.sweep().items()} == {numbered: "issue-closed", dated: "no-issue"}
    assert dated.exists()


def test_folder_waits_for_the_grace_after_a_write_or_the_close(box, app):
    box.configure(grace="1h")
    written, closed, quiet = (app.lineage(f"{n}-lld", "closed", {"run/001-lld.md": ""}) for n in (1, 2, 3))
    empty = app.lineage("4-lld", "closed", {})
    moment = time.time() + 86400 - 600
    for path in (written / "run/001-lld.md", quiet, quiet / "run", empty):
        os.utime(path, (moment, moment))
    app.hosted.issues[2] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
    with later(days=1):
        items = box.sweep()
    assert {path for path, item in items.items() if item.reason == "recent"} == {written, closed, empty}
    with later(days=1, hours=1):
        assert [item.outcome for item in box.sweep().values()] == ["done"] * 3


def test_hold_or_a_worktree_inside_keeps_a_finished_folder(box, app):
    held, host = (app.lineage(name, files={"001-filed.json": "{}"}) for name in ("7-lld", "8-lld"))
    app.worktree("inside", at=host / "tree")
    box.cli("hold", held)
    assert [item.reason for item in map(box.sweep().get, (held, host))] == ["held", "nested-repo"]


def test_loose_files_and_symlinks_are_left_alone(box, app):
    active = app.lineage("7-lld", "closed").parent
    box.sh(f"mkdir real; touch real/001-filed.json {active}/7-notes.md; ln -s $PWD/real {active}/7-link")
    (active / ".cleanupd-1-00000000").mkdir()
    assert [path.name for path in box.sweep()] == ["7-lld"]
    assert sorted(os.listdir(active)) == [".cleanupd-1-00000000", "7-link", "7-notes.md"]


def test_symlink_cannot_aim_a_sweep_outside_the_checkout_or_at_active_itself(box):
    links = {"out": "ln -s ../../../../outside done", "same": "ln -s active done"}
    links["active-out"] = "mv active ../../../../outside/active; ln -s ../../../../outside/active active"
    box.sh("mkdir outside")
    folders = [box.project(name).lineage("7-lld", "closed") for name in links]
    for folder, script in zip(folders, links.values(), strict=True):
        box.sh(script, folder.parent.parent)
    report = box.report()
    assert (report.items, len(report.warnings)) == ((), 3) and all(folder.exists() for folder in folders)


def test_lineage_directory_can_be_set_for_a_repo(box, app):
    usual = app.lineage("7-lld", "closed")
    app.sh("mkdir -p notes/active/7-lld")
    box.configure(repo='[repo.lineage]\ndir = "notes"')
    box.sweep()
    assert usual.exists() and (app.path / "notes/done/7-lld").is_dir()


def test_folder_that_cannot_be_read_or_moved_does_not_stop_the_others(box, app):
    shut, sound = (app.lineage(f"{n}-lld", "closed", {"run/001-lld.md": ""}) for n in (7, 8))
    stuck = box.project("other").lineage("9-lld", "closed")
    (shut / "run").chmod(0), stuck.parent.chmod(0o555), sound.chmod(0o555)
    items = items_of(run_obeying_modes("sweep", "--once", "--json").stdout)
    (shut / "run").chmod(0o755)
    assert (items[shut]["reason"], items[stuck]["outcome"], items[sound]["outcome"]) == ("unreadable", "failed", "done")
    assert "is not writable" in items[stuck]["detail"]
    assert (app.done / "8-lld").stat().st_mode & 0o777 == 0o555 and (app.done / "8-lld/learning-summary.md").exists()


def test_run_that_has_just_begun_is_a_write(box, app):
    folder = app.lineage("7-lld", "closed")
    backdate(box, folder, "2021-01-01")
    box.configure(grace="1h")
    assert box.reason(folder, dry_run=True) == "issue-closed"
    (folder / "next-run").mkdir()
    assert box.reason(folder) == "recent"

"""Tests `report`."""

import sqlite3
from contextlib import closing

from markdown_it import MarkdownIt

from tests.support.terminal import on_terminal


def test_it_says_what_went_what_needs_you_and_what_is_next_without_asking_the_forge(box, app):
    merged, back, dirty, idle = app.merged("merged"), app.merged("back"), app.merged("dirty"), app.worktree("idle")
    box.sh("mkdir node_modules; head -c 2M /dev/urandom > node_modules/x; echo x > .env", merged)
    (dirty / "notes.md").write_text("wip")
    app.commit(idle, "idea.txt")
    box.configure('[idle]\npark = "3d"\n[trash]\nretention = "5d"')
    box.sweep(), box.cli("trash", "compact"), box.cli("undo", back)
    box.github.close()

    report = box.json("report")
    assert {(it["target"], it["undone"]) for it in report["done"]} == {(str(merged), False), (str(back), True)}
    assert [(it["target"], it["reason"]) for it in report["needs_you"]] == [(str(dirty), "dirty")]
    assert [(it["target"], it["reason"], it["loses_work"]) for it in report["upcoming"]] == [
        (str(merged), "purged", True),
        (str(dirty), "parked", False),
        (str(idle), "parked", False),
    ]
    assert report["freed_bytes"] == box.json("status")["freed_bytes"] > 2 << 20
    text = box.cli("report").stdout
    assert "removed 2 worktrees." in text and "put back since" in text and "purged in 4 days, with work" in text
    assert "`cleanupd park app-dirty`" in text


def test_only_the_period_counts(box, app):
    app.merged("a"), box.sweep(), box.cli("trash", "compact")
    with closing(sqlite3.connect(box.ledger)) as ledger, ledger:
        ledger.execute("UPDATE events SET time = strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '-8 days')")
    assert [len(box.json("report", *since)["done"]) for since in ([], ["--since", "9d"])] == [0, 1]
    assert box.json("report")["freed_bytes"] == 0 and box.json("report")["upcoming"] == []
    box.cli("report", "--since", "soon", code=2), box.cli("report", "--json", "--markdown", code=2)


def test_it_fits_one_screen_however_much_happened(box, app):
    for number in range(6):
        app.merged(f"merged-with-a-long-name-{number}"), app.lineage(f"{number + 1}-lld", "closed")
        (app.merged(f"dirty-{number}") / "notes.md").write_text("wip")
    box.configure('[trash]\nretention = "1d"')
    box.sweep()
    lines = on_terminal("report", NO_COLOR="1").splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80 and "Done (4 of 12; see --all)" in lines
    assert box.cli("report", "--all").stdout.count("dirty: ") == 6


def test_errors_and_a_low_disk_need_you(box, app):
    app.worktree("a")
    box.github.close()
    disk = box.json("du")["filesystems"][0]
    box.configure(f'[idle]\nmin_free = "{disk["bytes"]}B"')
    box.sweep(errors=True)
    assert [it["reason"] for it in box.json("report")["needs_you"]] == ["low-disk", "error"]


def test_names_stay_text_in_markdown(box, app):
    (app.merged("a", at=box.root / "[x](y) <b>*z*") / "@here <img src=x>").write_text("wip")
    box.sweep()
    html = MarkdownIt().render(box.cli("report", "--markdown").stdout)
    assert "<strong>[x](y) &lt;b&gt;*z*</strong>" in html and "<img" not in html and "<a " not in html


def test_before_any_sweep(box):
    assert "No sweep has run yet" in box.cli("report").stdout and not box.ledger.exists()

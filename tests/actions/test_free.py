"""`free` takes the cheapest loss first, and no more than it needs."""

import os
import time

import pytest

from tests.support.builds import bazel_output
from tests.support.terminal import on_terminal, open_terminal, read_terminal

MIB = 1 << 20


def fill(box, folder):
    box.sh(f"mkdir -p {folder}; head -c 1M /dev/urandom > {folder}/bulk")
    return folder / "bulk"


@pytest.fixture
def bulks(box, app):
    """One MiB each, in the order in which they should go."""
    parked, merged = app.open_pr("parked"), app.open_pr("merged", state="MERGED")
    newest, oldest = app.open_pr("newest"), app.open_pr("oldest")
    fill(box, parked / "node_modules")
    (entry,) = box.cli("park", parked) and box.json("trash", "list")
    found = [box.root / entry["path"] / "tree/node_modules/bulk", fill(box, bazel_output(box.home, parked))]
    found += [fill(box, merged / "node_modules"), fill(box, bazel_output(box.home, merged))]
    found.append(fill(box, oldest / "node_modules"))
    time.sleep(0.05)
    return [*found, fill(box, newest / "node_modules")]


@pytest.mark.parametrize("wanted", range(1, 7))
def test_the_stages_in_order_and_a_dry_run_forecasts_them(box, bulks, wanted):
    def taken(report):
        return sorted((it["kind"], it["target"], round(it["bytes"] / MIB)) for it in report["items"])

    planned = box.json("free", f"{wanted}MiB", "--dry-run")
    assert all(bulk.exists() for bulk in bulks)
    assert taken(box.json("free", f"{wanted}MiB", "--yes")) == taken(planned)
    assert [bulk.exists() for bulk in bulks] == [False] * wanted + [True] * (6 - wanted)


def test_it_never_parks_or_purges_and_says_that_it_fell_short(box, app, bulks):
    idle, held, spared = app.worktree("idle"), app.open_pr("held"), app.open_pr("spared")
    app.commit(idle, "idea"), box.cli("hold", held), box.cli("discard", app.open_pr("discarded"))
    kept = [fill(box, tree / "node_modules") for tree in (held, spared, app.path)]
    box.configure('[idle]\npark = "0s"\nspare = ["*spared"]\n[trash]\nretention = "0s"')
    for option in ("--dry-run", "--yes"):
        assert "of 1.0 GiB" in box.json("free", "1GiB", option, code=1)["errors"][0]
    assert idle.exists() and all(map(os.path.exists, kept)) and len(box.json("trash", "list")) == 3
    box.cli("free", "1MiB", "--yes", "--checkouts")
    assert not kept[-1].exists()


def test_its_removals_can_be_undone(box, app, bulks):
    box.cli("undo", "--sweep", box.json("free", "3MiB", "--yes")["sweep"])
    assert box.root / "trees/app-merged" in app.worktrees()


def test_a_forge_that_cannot_be_reached_is_only_a_warning(box, bulks):
    box.config.write_text(box.config.read_text().replace('token_env = "', 'token_env = "NO_'))
    report = box.json("free", "3MiB", "--yes")
    assert report["warnings"] and [item["kind"] for item in report["items"]] == ["trash", "caches", "caches"]


def test_only_the_named_filesystem(box, app, bulks, other_filesystem):
    bulk = fill(box, app.open_pr("far", at=other_filesystem / "far") / "node_modules")
    box.cli("free", "1MB", "--yes", "--on", other_filesystem)
    assert not bulk.exists() and all(map(os.path.exists, bulks))
    box.cli("free", "1MB", "--yes", "--on", "nowhere", code=2)


@pytest.mark.parametrize("args", [["lots", "--yes"], ["5", "--yes"], ["--yes", "--", "-1GB"], ["1GB"], []])
def test_a_bad_size_or_no_yes_off_a_terminal_exits_2(box, bulks, args):
    box.cli("free", *args, code=2)
    assert all(map(os.path.exists, bulks))


def test_it_asks_and_a_yes_covers_only_the_plan(box, app, bulks):
    assert "Would be compacted" in on_terminal("free", "1GB", typed="n\n") and all(map(os.path.exists, bulks))
    process, screen = open_terminal("free", "1GB")
    read_terminal(screen, until="[y/N]")
    late = fill(box, app.open_pr("late") / "node_modules")
    os.write(screen, b"y\n"), read_terminal(screen)
    assert process.wait() == 1 and late.exists() and not any(map(os.path.exists, bulks))

"""The caches that are known by a build tool's marks, and what each leaves in place."""

import pytest

from tests.support.builds import cargo_build, cmake_build, files_in, npm_install, write

BUILDS = {
    "maven": ("pom.xml", "target", ["classes/A.class", "maven-status/list", "app-1.jar"]),
    "gradle": ("build.gradle.kts", "build", ["classes/java/A.class", "libs/app.jar", "tmp/manifest"]),
    "swift": ("Package.swift", ".build", ["arm64-apple-macosx/debug/app", "workspace-state.json"]),
    "pnpm": (None, ".pnpm-store", ["v10/files/00/abc"]),
}


@pytest.fixture
def tree(app):
    (app.path / ".git/info/exclude").write_text("target/\nbuild/\n.build/\n.pnpm-store/\nout/\n")
    return app.open_pr("a")


@pytest.mark.parametrize("mine", [[], ["notes.md", "results/run.csv"]])
@pytest.mark.parametrize(("mark", "name", "built"), BUILDS.values(), ids=BUILDS)
def test_a_build_loses_only_what_its_tool_made(box, tree, mark, name, built, mine):
    write(tree / "service", {mark or "README": "source"})
    write(cache := tree / "service" / name, dict.fromkeys((*built, *mine), "text"))
    box.cli("trim", tree)
    assert files_in(cache) == set(mine) and cache.exists() == bool(mine)


@pytest.mark.parametrize(("mark", "name", "built"), list(BUILDS.values())[:3], ids=list(BUILDS)[:3])
def test_the_name_alone_is_no_mark_and_detection_can_be_turned_off(box, tree, mark, name, built):
    write(tree / name, dict.fromkeys(built, "text"))
    assert box.json("trim", tree)["items"] == []
    write(tree, {mark: "source"})
    box.configure("[trash]\ndetect_caches = false")
    assert box.json("trim", tree)["items"] == [] and files_in(tree / name) == set(built)


def test_a_directory_that_the_config_names_goes_whole_without_a_tools_mark(box, tree):
    write(tree / "build", {"anything": "text"})
    box.configure('[trash]\ncaches = ["build"]')
    box.cli("trim", tree)
    assert not (tree / "build").exists()


def test_cargo_without_a_tag(box, tree):
    cargo_build(tree / "target")
    (tree / "target/CACHEDIR.TAG").unlink()
    write(tree / "target", dict.fromkeys(mine := {"deploy/key.json", "doc/design.md", "package/notes"}, "mine"))
    box.cli("trim", tree)
    assert files_in(tree / "target") == mine


@pytest.mark.parametrize(
    "mine", [[], ["run.csv", "results/Makefile", "src/deep/plot.svg", "_deps/why.md", "core/a", "run"]]
)
@pytest.mark.parametrize("how", ["trim", "compact"])
def test_cmake_at_any_depth(box, app, tree, mine, how):
    cmake_build(tree / "out")
    write(tree / "out", dict.fromkeys(mine, "mine") | {"CMakeFiles/core.dir/a.o": "", "CMakeFiles/run.dir/flags": ""})
    for command in [["trim", tree]] if how == "trim" else [["park", tree], ["trash", "compact"], ["undo", tree]]:
        box.cli(*command)
    assert files_in(tree / "out") == ({*mine, "CMakeCache.txt"} if mine else set())


def test_a_build_among_tracked_sources_hides_no_cache_below_it(box, tree):
    write(tree / "lib", {"CMakeCache.txt": "built", "Makefile": "built"})
    npm_install(tree / "lib/node_modules")
    box.cli("trim", tree)
    assert files_in(tree / "lib") == {"CMakeCache.txt", "Makefile", "core.py"}


def test_only_what_stays_in_a_build_is_ignored_work(box, app):
    (app.path / ".git/info/exclude").write_text("out/\nbuild/\n")
    tree = app.merged("a")
    cmake_build(tree / "out"), cmake_build(tree / "build")
    assert box.sweep(dry_run=True)[tree].ignored_work == ()
    write(tree, {"build/run.csv": "mine"})
    assert box.sweep()[tree].ignored_work == ("build/CMakeCache.txt", "build/run.csv")

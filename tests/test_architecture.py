import ast
import graphlib
import re
import sqlite3
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path

import cleanupd
from cleanupd import forges, workflow
from cleanupd.ledger import schema
from cleanupd.policy import lineage_rules, worktree_rules

SOURCE = Path(cleanupd.__file__).parent
DOCS = Path(__file__).parents[1] / "docs"
LAYERS = [
    {"paths", "journald"},
    {"errors", "text"},
    {"config", "logs"},
    {"model"},
    {"policy", "system"},
    {"git", "summary"},
    {"forges", "ledger", "trash"},
    {"session"},
    {"observe"},
    {"actions"},
    {"sweeper"},
    {"service", "agents"},
    {"operations"},
    {"cli", "workflow", "api"},
    {"__init__"},
    {"__main__"},
]


TEXTS = {str(file.relative_to(SOURCE)): file.read_text() for file in SOURCE.rglob("*.py")}


def having(pattern):
    return {name for name, text in TEXTS.items() if re.search(pattern, text)}


@cache
def all_nodes():
    return [(name, node) for name, text in TEXTS.items() for node in ast.walk(ast.parse(text))]


def nodes(kind):
    """Each node of that kind, after the name of its file."""
    return [(name, node) for name, node in all_nodes() if isinstance(node, kind)]


def part_of(name):
    return name.partition("/")[0].removesuffix(".py")


def imports():
    """Each part of the package, with each name that it imports."""
    for name, node in nodes(ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            yield part_of(name), (prefix + alias.name).split(".")


def runs_git(call):
    """Whether it calls a `Git`, or one of the methods that take a command line."""
    callee = ast.unparse(call.func)
    return re.search(r"(\b_?git|Git\(.*\)|\.(at|within)\(.*\))(\.(fields|raw|succeeds|feed|drain))?$", callee)


def test_imports_run_one_way():
    level = {part: index for index, layer in enumerate(LAYERS) for part in layer} | {"__version__": -1}
    own = {(part, name[1]) for part, name in imports() if name[0] == "cleanupd" and name[1] != part}
    assert {(part, used) for part, used in own if level[used] >= level[part]} == set()


def test_the_docs_table_has_every_part_in_its_layer():
    table = (DOCS / "architecture.md").read_text().partition("| In `daemon/cleanupd/`")[2].partition("\n\n")[0]
    rows = [set(re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1])) for row in table.splitlines()[2:]]
    assert rows[::-1] == [parts for layer in LAYERS if (parts := layer - {"__init__", "__main__"})]


def test_deciding_imports_nothing_that_does_io():
    outside = {name[0] for part, name in imports() if part == "policy"}
    assert outside <= {
        "cleanupd",
        "collections",
        "dataclasses",
        "itertools",
        "msgspec",
        "pathlib",
        "re",
        "shlex",
        "typing",
    }


def test_only_one_package_runs_git_or_speaks_sql_or_http():
    users = {(name[0], part) for part, name in imports() if name[0] in ("git", "sqlalchemy", "httpx")}
    assert users == {("git", "git"), ("sqlalchemy", "ledger"), ("httpx", "forges")}


def test_only_the_git_package_composes_git_commands():
    assert {part_of(name) for name, call in nodes(ast.Call) if runs_git(call)} == {"git"}
    assert {part_of(name) for name in having(r'[\[(]"git",')} == {"git"}


def test_git_is_never_asked_to_remove_or_prune_a_worktree_or_delete_a_branch():
    commands = [(name, ast.unparse(call)) for name, call in nodes(ast.Call) if runs_git(call)]
    forbidden = r"'worktree', '(remove|prune)'|'branch', '(-[dD]|--delete)'"
    # The demo plays a careless tool once, in a throwaway repo, to show that the work comes back.
    in_demo = ("git/demo_repo.py", "_git(repo, 'worktree', 'remove', '--force', str(path))")
    assert [it for it in commands if re.search(forbidden, it[1])] == [in_demo]
    assert having(r"destroy_worktree") == {"git/demo_repo.py", "cli/demo.py"}


def test_no_two_public_classes_share_a_name():
    names = Counter(node.name for _, node in nodes(ast.ClassDef) if not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_store_changes_an_entrys_state_and_only_durable_renames():
    assert having(r"replace\(entry, state=") == {"trash/store.py"}
    assert having(r"os\.(rename|replace)\(|shutil\.move") == {"system/durable.py"}


def test_what_is_particular_to_a_platform_or_a_forge_stands_in_one_place():
    assert having(r"realpath\(|\.resolve\(") == {"paths.py"}
    assert having(r"\"/proc|fsync\(|fadvise") == {"system/platforms/linux.py", "system/platforms/portable.py"}
    assert having(r"\"(systemctl|launchctl)\"") == {"service/systemd.py", "service/launchd.py"}
    assert having(r"\"gitlab\b|GITLAB_|merge.requests/") == {
        "config/settings.py",
        "forges/kinds.py",
        "forges/registry.py",
        "forges/gitlab.py",
    }


def test_docs_name_every_reason_and_public_name():
    reasons = [rule.reason for rules in (worktree_rules, lineage_rules) for rule in rules.RULES]
    assert [reason for reason in reasons if f"`{reason}`" not in (DOCS / "rules.md").read_text()] == []
    assert [name for name in worktree_rules.LONG_LIVED if f"`{name}`" not in (DOCS / "rules.md").read_text()] == []
    public = [*cleanupd.__all__, *workflow.__all__, *forges.__all__]
    assert [name for name in public if not re.search(rf"\b{name}\b", (DOCS / "python.md").read_text())] == []


def test_sql_in_the_docs_finds_rows(box, app):
    app.merged("a"), app.merged("b")
    box.sweep()
    box.cli("trash", "compact")
    box.cli("undo", "a")
    queries = re.search(r"```sql(.*?);\n```", (DOCS / "audit.md").read_text(), re.DOTALL)[1].split(";")
    with closing(sqlite3.connect(box.ledger)) as ledger:
        assert [len(ledger.execute(query).fetchall()) for query in queries] == [1, 1, 1]


def test_the_stored_sql_is_what_the_schema_makes():
    assert (SOURCE / "ledger/schema.sql").read_text() == schema.as_script()


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        "cleanupd." + name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): name for name in TEXTS
    }
    imported = {name: set() for name in TEXTS}
    for name, node in nodes(ast.ImportFrom):
        for alias in node.names:
            imported[name] |= {modules.get(f"{node.module}.{alias.name}") or modules.get(node.module)} - {None}
    assert sum(map(len, imported.values())) > len(TEXTS)
    graphlib.TopologicalSorter(imported).prepare()  # raises, and names the circle


def test_only_the_boundaries_catch_every_error():
    others = {
        "git/run.py",
        "observe/dependents.py",
        "observe/output_places.py",
        "summary/lessons/index.py",
        "forges/connection.py",
    }  # for libraries
    assert having(r"except Exception|suppress\(Exception") == {
        "service/child.py",
        "workflow.py",
        "trash/snapshots.py",  # which raises it again
        *others,
    }

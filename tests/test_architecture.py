import ast
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import cleanupd
from cleanupd import forges, workflow
from cleanupd.policy import lineage_rules, worktree_rules

SOURCE = Path(cleanupd.__file__).parent
DOCS = Path(__file__).parents[1] / "docs"
LAYERS = [
    {"paths", "priorities"},
    {"errors", "text", "times", "locations"},
    {"config", "logs"},
    {"model"},
    {"policy", "system"},
    {"git", "summary"},
    {"forges", "ledger", "trash"},
    {"session"},
    {"observe"},
    {"actions"},
    {"sweeper"},
    {"service"},
    {"operations"},
    {"cli", "workflow", "__init__"},
    {"__main__"},
]


def imports():
    """Each part of the package, with each name that it imports."""
    for file in SOURCE.rglob("*.py"):
        part = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_run_one_way():
    level = {part: index for index, layer in enumerate(LAYERS) for part in layer} | {"__version__": -1}
    own = {(part, name[1]) for part, name in imports() if name[0] == "cleanupd" and name[1] != part}
    assert {(part, used) for part, used in own if level[used] >= level[part]} == set()


def test_deciding_imports_nothing_that_does_io():
    outside = {name[0] for part, name in imports() if part == "policy"}
    assert outside <= {"cleanupd", "collections", "dataclasses", "itertools", "pathlib", "re", "shlex", "typing"}


def test_only_one_package_runs_git_or_speaks_sql_or_http():
    users = {(name[0], part) for part, name in imports() if name[0] in ("git", "sqlalchemy", "httpx")}
    assert users == {("git", "git"), ("sqlalchemy", "ledger"), ("httpx", "forges")}


def test_only_the_store_changes_an_entrys_state_and_only_durable_renames():
    texts = {str(file.relative_to(SOURCE)): file.read_text() for file in SOURCE.rglob("*.py")}
    assert {name for name, text in texts.items() if re.search(r"replace\(entry, state=", text)} == {"trash/store.py"}
    renaming = {name for name, text in texts.items() if re.search(r"os\.(rename|replace)\(|shutil\.move", text)}
    assert renaming == {"system/durable.py", "summary/backfill.py"}


def test_what_is_particular_to_a_platform_or_a_forge_stands_in_one_place():
    def having(pattern):
        return {str(it.relative_to(SOURCE)) for it in SOURCE.rglob("*.py") if re.search(pattern, it.read_text())}

    assert having(r"realpath\(|\.resolve\(") == {"paths.py"}
    assert having(r"\"/proc|fsync\(|fadvise") == {"system/platforms/linux.py", "system/platforms/portable.py"}
    assert having(r"\"(systemctl|launchctl)\"") == {"service/systemd.py", "service/launchd.py"}
    assert having(r"\"gitlab\b|GITLAB_|merge.requests/") == {"config/schema.py", "forges/gitlab.py"}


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

"""Invented lineage folders, for situations that need no real pytest run."""

import json
from pathlib import Path

from cleanupd.summary.analysis import summarise


def make_folder(parent: Path, files: dict, name: str = "7-testing") -> Path:
    folder = parent / name
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def summary_of(parent: Path, files: dict, name: str = "7-testing"):
    return summarise(make_folder(parent, files, name))


def pytest_output(coverage, *, passed=12, failing=None, target=90, statements=200, missing="31-40, 77") -> str:
    """`failing` maps test names to their errors."""
    missed = round(statements * (100 - coverage) / 100)
    lines = [
        "Name Stmts Miss Cover Missing",
        f"post/rates.py {statements} {missed} {coverage:.0f}% {missing if missed else ''}",
        f"TOTAL {statements} {missed} {coverage:.0f}%",
    ]
    if target is not None:
        opening, word = ("", "reached") if coverage >= target else ("FAIL ", "not reached")
        lines.append(f"{opening}Required test coverage of {target}% {word}. Total coverage: {coverage:.2f}%")
    lines += [f"FAILED tests/test_rates.py::{test} - {error}" for test, error in (failing or {}).items()]
    lines.append(f"=== {f'{len(failing)} failed, ' if failing else ''}{passed} passed in 0.41s ===")
    return "\n".join(lines) + "\n"


def wide_output(rows, tally="12 passed") -> str:
    """`rows` maps each measured file to its statements and how many of them are missed."""
    total, missed = map(sum, zip(*rows.values(), strict=True))
    lines = [f"{path} {size} {miss} {100 - 100 * miss // size}% 1-{miss}" for path, (size, miss) in rows.items()]
    coverage = 100 - 100 * missed / total
    lines += [
        f"TOTAL {total} {missed} {coverage:.0f}%",
        f"Required test coverage of 90% {'not ' * (coverage < 90)}reached. Total coverage: {coverage:.2f}%",
    ]
    return "\n".join([*lines, f"=== {tally} in 0.41s ==="])


def iterations(*outputs) -> dict:
    return {f"{number:03}-green-phase.txt": output for number, output in enumerate(outputs, 11)}


def json_verdict(word, *issues, **fields) -> str:
    return json.dumps({"verdict": word, "blocking_issues": [{"issue": issue} for issue in issues], **fields})


def reviews(*texts) -> dict:
    return {f"{number:03}-verdict.md": text for number, text in enumerate(texts, 1)}

"""Invented lineage folders of the size and mix that a busy pipeline leaves."""

import random

from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews

_PARTS = ("ra", "zo", "ne", "pa", "cel", "la", "bel", "to", "ken", "mi", "sto", "ver", "qui", "dex", "fo", "lum")


def fill_archive(done, folders):
    """Two thirds are designs with up to 6 reviews. The rest have up to 6 iterations with up to 8 failing tests."""
    chance = random.Random(1)
    vocabulary = ["".join(chance.choices(_PARTS, k=chance.randint(2, 4))) for _ in range(6000)]
    weights = [1 / (rank + 1) for rank in range(len(vocabulary))]

    def words(number):
        return " ".join(chance.choices(vocabulary, weights, k=number))

    def review():
        issues = [f"{words(2)}: the plan has no {words(18)}" for _ in range(chance.randint(1, 3))]
        return json_verdict("REVISE", *issues, summary=words(25))

    def run():
        failing = {f"test_{words(1)}": f"KeyError: {words(4)}" for _ in range(chance.randint(0, 8))}
        return pytest_output(chance.randint(50, 99), failing=failing)

    for number in range(1, folders + 1):
        files = {"000-issue.md": f"# {words(7)}"} | {f"{100 + n}-draft.md": "x" for n in range(10)}
        if number % 3:
            blocks = [review() for _ in range(chance.randint(0, 5))]
            make_folder(done, files | reviews(*blocks, json_verdict("APPROVED")), f"{number}-lld")
        else:
            make_folder(done, files | iterations(*(run() for _ in range(chance.randint(1, 6)))), f"{number}-testing")
    return vocabulary

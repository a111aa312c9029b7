"""Decides what goes and what stays, with a reason for each item. Nothing here does I/O.

Start at `plan.py`, which applies the rules in `worktree_rules.py` and `lineage_rules.py`. The rules rely on proofs that
work is finished. For those, read `answers.py` and then `merge_proof.py`.
"""

"""Changes repos: carries out a sweep's plan, undoes actions, and recovers from crashes.

Read `execute.py` first, then `remove.py`. `jobs.py` runs actions in batches, and `kinds/` has what differs by kind of
trash entry. The order of the steps in this package is what keeps a crash from losing work.
"""

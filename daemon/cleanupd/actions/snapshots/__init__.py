"""Takes snapshots, and looks after them in a sweep. Start at `take.py`.

`kinds/vanished.py` turns a snapshot into a trash entry, which is the only way in which one is restored.
"""

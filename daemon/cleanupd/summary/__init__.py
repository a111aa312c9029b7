"""Builds learning summaries: how the pipeline of a lineage folder ended, and why.

Start with `analysis.py`, which assembles the `Summary` of `model.py`. `readers/` parses the folder's files, and
`lessons/` searches the summaries of many folders. Nothing here runs git.

An artifact is a file in the folder. An iteration is one execution of the tests. A run is one attempt of the whole
pipeline, with any number of iterations. An objection is an issue that a review raised.
"""

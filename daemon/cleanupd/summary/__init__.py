"""Learning summaries of lineage folders. Knows nothing of git."""

"""The operating system: files, processes, mounts, locks and signals."""

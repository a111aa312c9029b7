"""The command line: a thin module per command, each importing what is heavy only when it runs."""

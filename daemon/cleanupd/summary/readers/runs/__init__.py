"""The output of test runners, with a module for each."""

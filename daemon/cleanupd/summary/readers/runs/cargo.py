"""Parses the output of `cargo test`, which prints a tally for each test binary."""

import re
from collections.abc import Iterable

from cleanupd.summary.readers.runs.run_log import RunLog

SIGNATURE = r"test result: (?:ok|FAILED)\. [0-9]|running [0-9]+ tests?$|error: could not compile `"

_TALLY = re.compile(r"test result: \w+\. ([0-9]{1,9}) passed; ([0-9]{1,9}) failed; ([0-9]{1,9}) ignored")
_START = re.compile(r"running [0-9]+ tests?")
_OUTPUT_OF = re.compile(r"---- (.+) stdout ----")
_FAILED = re.compile(r"test (.+?)(?: - should panic)? \.\.\. FAILED")
_PANIC = re.compile(r"thread '.*' (?:\([0-9]+\) )?panicked at (?:'(.*)', )?")
_COMPILER_ERROR = re.compile(r"error(?:\[E[0-9]+\])?: ")
_OTHER_ERROR = re.compile(r"Error: |error(?:\[E[0-9]+\])?: |note: (?:test did not panic|panic did not)")


def read(lines: Iterable[str], log: RunLog) -> None:
    errors: dict[str, str] = {}
    test = compiler_error = error_file = ""
    unfinished_binaries, after_panic = 0, False
    for line in lines:
        if tally := _TALLY.match(line):
            log.add_tally(passed=int(tally[1]), failed=int(tally[2]), skipped=int(tally[3]))
            unfinished_binaries -= 1
            test = ""
        elif _START.fullmatch(line):
            unfinished_binaries += 1
        elif (named := _OUTPUT_OF.fullmatch(line) or _FAILED.fullmatch(line)) and len(errors) < 1000:
            errors.setdefault(named[1], "")
            test = named[1] if line.startswith("-") else ""
        elif test in errors:
            errors[test] = _error_so_far(errors[test], line, after_panic)
        elif line.startswith("error: could not compile"):
            log.add_failure(error_file or "the crate", compiler_error)
            log.set_problem("collection-error")
        elif line.startswith("process didn't exit successfully") and unfinished_binaries > 0:
            log.set_problem("crash", line)
        elif not compiler_error and _COMPILER_ERROR.match(line):
            compiler_error = line
        elif compiler_error and not error_file and line.startswith("--> "):
            error_file = line[4:].partition(":")[0]
        after_panic = line.endswith(":") and _PANIC.match(line) is not None
    for test, error in errors.items():
        log.add_failure(test, error)
    if unfinished_binaries > 0:
        log.set_problem("no-result")


def _error_so_far(error: str, line: str, after_panic: bool) -> str:
    """Returns a test's error message, updated with the next line of the test's output."""
    if after_panic or (not error and _OTHER_ERROR.match(line)):
        return line
    if (panic := _PANIC.match(line)) and panic[1]:
        return panic[1]
    return f"{error}; {line}" if line.startswith(("left: ", "right: ")) and len(error) < 1000 else error

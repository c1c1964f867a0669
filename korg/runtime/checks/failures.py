"""How badly a check failed, told from its output alone, which may have been shortened."""

import re

from korg.runtime.checks.results import TIMING, UNITTEST_FAILURE, plain, unittest_name
from korg.runtime.protocol import Outcome

# A failure in which no test can be counted, and one in which the tests did not get to run.
UNCOUNTED = 1_000_000
BROKEN = 2_000_000

# The first that finds anything counts: a test's own output may quote another runner's.
_RUNNERS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^(?:FAILED|ERROR) ([^\s(]\S*?\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?$",  # pytest
        r"^test (.+) \.\.\. FAILED$",  # cargo
        r"^---- (.+) stdout ----$",  # cargo --quiet
        r"^ *--- FAIL: (\S+)",  # go
        r"^ *not ok \d+ - (?!.*# TODO)(.+)$",  # node, as TAP
        rf"^ *✖ (?!failing tests:)(.+?){TIMING}$",  # node
        r"^ *● (?!Console$|Test suite failed to run)(.+)$",  # jest
    )
]
# A summary still has the whole count when the output was clipped.
_TOTALS = re.compile(
    r"""^(?:=+\ )?(\d+)\ failed\b.*\ in\ \d                 # pytest
    | ^FAILED\ \((?:failures=(\d+))?(?:,\ )?(?:errors=(\d+))?
    | ^test\ result:\ FAILED\.\ \d+\ passed;\ (\d+)\ failed  # cargo
    | ^[#\u2139]\ fail\ (\d+)                                # node
    | ^\ *Tests:?\ +(\d+)\ failed                            # jest and vitest
    """,
    re.MULTILINE | re.VERBOSE,
)
_NOT_RUN = re.compile(
    r"""^_+\ ERROR\ collecting\  | \ errors?\ during\ collection
    | ^ImportError\ while\ loading\ conftest | ^ERROR:\ .*\(unittest\.loader\._FailedTest
    | ^error:\ could\ not\ compile | ^FAIL\s.*\[(?:build|setup)\ failed\]
    | ●\ Test\ suite\ failed\ to\ run
    | ^(?:\#\ )?(?:SyntaxError:|Error:\ Cannot\ find\ module|Error\ \[ERR_MODULE_NOT_FOUND\])
      (?s:.*)^(?:\#\ )?Node\.js\ v\d
    """,
    re.MULTILINE | re.VERBOSE,
)
_NOT_LOADED = re.compile(r"^(?:Syntax|Indentation|Import|ModuleNotFound)Error\b", re.MULTILINE)


def failing_tests(output: str) -> list[str]:
    """Each once, in the runner's own notation and order, and without timings.

    Plans and surveys made without a model hold these names, so they are part of the fingerprints
    of stored runs. `read_results` cannot stand in: it names Go's, Jest's and Cargo's tests in
    another way, and sorts them.
    """
    output = plain(output)
    names = [unittest_name(*found) for found in UNITTEST_FAILURE.findall(output)]
    for runner in _RUNNERS:
        names = names or runner.findall(output)
    return list(dict.fromkeys(names))


def badness(outcome: Outcome) -> int:
    """0 for a check that passed, or else the number of failing tests, `UNCOUNTED` or `BROKEN`."""
    if outcome.success:
        return 0
    output = plain(outcome.output)
    if outcome.verdict != "failed" or outcome.timed_out or _NOT_RUN.search(output):
        return BROKEN
    total = sum(int(n[:6]) for found in _TOTALS.findall(output) for n in found if n)
    counted = max(total, len(failing_tests(output)))
    return counted or (BROKEN if _NOT_LOADED.search(output) else UNCOUNTED)

"""Reads the output of test runners: how many tests ran, and whether any failed."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

_CONTROL = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_NUMBERED = re.compile(r"(\d+) ([a-z]+)")
_PYTEST = re.compile(r"^=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in \d[\d.]*s\b", re.MULTILINE)
# What a failing test printed may look like a report.
_PYTEST_DETAILS = re.compile(r"(?ms)^=+ (?:FAILURES|ERRORS) =+$.*^=+ short test summary info")
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\s+(?:OK|FAILED|NO TESTS RAN)(.*)", re.MULTILINE)
CARGO = re.compile(r"^test result: \w+\. (.*)", re.MULTILINE)
_JEST = re.compile(r"^(?:Tests:| +Tests ) +(\d+ .*)", re.MULTILINE)
_MOCHA = re.compile(r"^ *(\d+ passing \(\d+\w+\)(?:\n +\d+ (?:pending|failing))*)", re.MULTILINE)
_RSPEC = re.compile(r"^(\d+) examples?, \d+ failures?(?:, (\d+) pending)?", re.MULTILINE)
_NODE = re.compile(r"^[#\u2139] (pass|fail|skipped|todo) (\d+)$", re.MULTILINE)
# Node lists a file that reported no test as if it were one.
NODE_FILE = r"^(?:{}) .*\.[cm]?[jt]s(?: \([\d.]+ms\))?$"
_NODE_FILES = re.compile(NODE_FILE.format(r"(?:not )?ok \d+ -|[\u2714\u2716]"), re.MULTILINE)
GO = re.compile(r"^ *--- (PASS|FAIL|SKIP): ", re.MULTILINE)

# Passes that give no tally.
_UNCOUNTED = re.compile(
    r"""^(?:\S+\ )?[sxX]*\.[.sxX]*\ +\[100%\]$                             # pytest -qq
    | ^ok\ +\t?\S+\s+(?:[\d.]+s|\(cached\))(?!.*\[no\ tests\ to\ run\])   # go without -v
    | ^\{.*"Action":"pass".*"Test":                                       # go -json
    | ^\ *Summary\ \[.*\ run:\ [1-9]\d*\ passed                           # cargo nextest
    | ^[1-9]\d*\ passed(?:,\ \d+\ [a-z]+)*$
    """,
    re.MULTILINE | re.VERBOSE,
)
_FAILURE = re.compile(
    r"""^=*\ ?(?:\d+\ [a-z ]+,\ )*[1-9]\d*\ (?:subtests\ )?(?:failed|errors?)(?:,|\ in\ \d|$)
    | ^(?:FAILED|ERROR)\ \S+\.py(?:::|\ -\ |$) | ^!+\ (?:Interrupted|Keyboard|_pytest)  # pytest
    | ^FAILED\ \((?:failures|errors|skipped|expected|unexpected)                        # unittest
    | ^test\ result:\ FAILED | ^\ *Summary\ \[.*\ [1-9]\d*\ (?:failed|timed)            # cargo
    | ^error:\ (?:test\ failed|doctest\ failed|\d+\ targets?\ failed|could\ not\ compile)
    | ^FAIL(?:$|\t) | ^\ *---\ FAIL:\  | ^\{.*"Action":"fail"                           # go
    | ^\ *(?:Tests:?|Test\ Suites:|Test\ Files|Errors)\ +[1-9]\d*\ (?:failed|error)     # jest
    | ^\ *[1-9]\d*\ failing$                                                            # mocha
    | ^[#\u2139]\ (?:fail|cancelled)\ [1-9]                                             # node
    | ^\d+\ examples?,\ (?:[1-9]|.*\ occurred\ outside)                                 # rspec
    | ^\ +evaluation\ failed\ :\( | ^nox\ >\ (?:Session\ \S+\ failed|\*\ \S+:\ failed)   # tox, nox
    | ^\S*make\S*:\ .*\ Error\ \d+\ \(ignored\)$
    """,
    re.MULTILINE | re.VERBOSE,
)
# A passing test may print these too, so they count only where no exit code speaks for the run.
_TROUBLE = re.compile(
    r"^\S*make\S*: \*\*\*|^npm (?:ERR!|error)|^error Command failed|^panic: |^FAIL\b"
    r"|^ERROR: |^Killed|^Terminated|^Process running with session ID",
    re.MULTILINE,
)
# Apart, as a pattern whose every branch starts a line is several times as quick.
_UNMET = re.compile("threshold .*not met")
_CARGO_START = re.compile(r"^running \d+ tests?$", re.MULTILINE)

# The tests that ran, and those that were skipped.
Tally = tuple[int, int]


def plain(output: str) -> str:
    """The output without colours and cursor moves, and with one kind of line end."""
    return _CONTROL.sub("", output).replace("\r\n", "\n").replace("\r", "\n")


def tallies(output: str) -> Iterator[Tally]:
    """A tally for each report of each test runner in plain output."""

    def found(pattern: re.Pattern[str], word: str) -> list[Any]:
        # A word that every match holds is ruled out far sooner than the pattern.
        return pattern.findall(output) if word in output else []

    without_details = _PYTEST_DETAILS.sub("", output) if "short test summary" in output else output
    if summaries := _PYTEST.findall(without_details):
        yield from map(_tally, summaries)
        # A subtest is counted among the tests only while it fails.
        yield -len(re.findall(r"(?m)^SUBFAIL", without_details)), 0
    for total, details in found(_UNITTEST, "Ran "):
        skipped = sum(map(_number, re.findall(r"(?:skipped|expected failures)=(\d+)", details)))
        yield max(_number(total) - skipped, 0), skipped
    for pattern, word in ((CARGO, "test result: "), (_JEST, "Tests"), (_MOCHA, " passing")):
        yield from map(_tally, found(pattern, word))
    for total, pending in found(_RSPEC, " example"):
        yield _number(total) - _number(pending), _number(pending)
    if totals := _NODE.findall(output):
        for word, number in totals:
            yield (_number(number), 0) if word in ("pass", "fail") else (0, _number(number))
        yield -len(set(_NODE_FILES.findall(output))), 0
    if "=== RUN" in output:  # Without -v, go names only the tests that fail.
        yield from ((0, 1) if word == "SKIP" else (1, 0) for word in GO.findall(output))


def shows_a_run(output: str) -> bool | None:
    """Whether any test ran. None if the output has no report that korg can read."""
    if '"Action":"' not in output and (found := list(tallies(output))):
        return sum(ran for ran, _ in found) > 0
    return True if _UNCOUNTED.search(output) else None


def shows_a_failure(output: str) -> bool:
    return bool(_FAILURE.search(output))


def ends_cleanly(output: str) -> bool:
    """Whether the output alone shows that the run came to its end without trouble."""
    # Jest counts a file that did not load only on the line before its tests.
    cut = "\nTests: " in f"\n{output}" and "Test Suites: " not in output
    started = len(_CARGO_START.findall(output)) if "running " in output else 0
    unfinished = started and started > len(CARGO.findall(output))
    trouble = _TROUBLE.search(output) or _UNMET.search(output) or "ELIFECYCLE" in output
    return not (cut or unfinished or trouble)


def reports_in(output: str) -> str:
    """Only the runners' reports in `output`."""
    text = plain(output)
    patterns = (_PYTEST, _UNITTEST, CARGO, _JEST, _MOCHA, _RSPEC, _NODE, _NODE_FILES)
    spans = {each.span() for p in (*patterns, _UNCOUNTED, _FAILURE) for each in p.finditer(text)}
    return "\n".join(text[start:end] for start, end in sorted(spans))


def _tally(summary: str) -> Tally:
    count = Counter({word: _number(number) for number, word in _NUMBERED.findall(summary)})
    ran = ("passed", "failed", "xpassed", "passing", "failing")
    skipped = ("skipped", "xfailed", "ignored", "todo", "pending")
    return sum(count[word] for word in ran), sum(count[word] for word in skipped)


def _number(digits: str) -> int:
    # `int` refuses thousands of digits.
    return int(digits[:12] or 0)

"""Reads from a check's output which tests passed and which failed, by name."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from korg.history.events import CheckResult
from korg.runtime.protocol import Outcome
from korg.text import without_colour


class Result(NamedTuple):
    """A test that ran. A file or class that failed before its tests ran has itself as `file`."""

    name: str
    passed: bool
    # Where a failing test is, if its name does not say.
    file: str = ""


def _lines(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


TIMING = r"(?: \([\d.]+ ?m?s\))?"
_PYTEST_SUMMARY = _lines(r"^=+ short test summary info =+\n((?:(?!=+ .* =+$).*\n)*)")
_PYTEST_DETAILS = _lines(r"(?s)^=+ (?:FAILURES|ERRORS|PASSES) =+$.*?^=+ short test summary info")
_PYTEST = _lines(
    r"^(PASSED|FAILED|ERROR|SUBFAIL\w*(?:\[.*?\] ?)?(?:\(.*?\))?) "
    r"([^\[\n]+?(?:\[.*?\])?)(?: - .*)?$"
)
_UNITTEST_END = _lines(r"^Ran \d+ tests? in ")
_UNITTEST_START = _lines(r"^(\w+) \(([\w.]+)\)(?:\n.*?)? \.\.\. ")
_UNITTEST_SKIP = _lines(r"(?:skipped ['\"].*|expected failure)$")
UNITTEST_FAILURE = _lines(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+) \(([\w.]+)\)")
_CARGO = _lines(
    r"^ +(?:Running (?:unittests )?(\S+)|Doc-tests )"
    r"|^test (.+?)(?: \(line \d+\))?(?: - should panic)? \.\.\. (ok|FAILED)$"
)
_GO = _lines(r"^ *--- (PASS|FAIL): (\S+)|^(?:ok  |FAIL)\t(\S+)( \[\w+ failed\])?")
_GO_FILE = r"(?m)^(?:=== RUN +|--- FAIL: ){}(?: .*)?\n +(\S+_test\.go):"
_NODE_END = _lines(r"^[#\u2139] duration_ms ")
_NODE_TAP = _lines(r"^( *)(ok|not ok) \d+ - (.+)\n((?:\1  .*\n|\n)*)")
_NODE_SPEC = _lines(r"^ *([✔✖]) (.+?) \([\d.]+ms\)$")
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")
_JEST_END = _lines(r"^Test Suites: ")
_JEST_FILE = _lines(r"^ ?(?:PASS|FAIL) +(?:\./)?(.+?)(?: \([\d.]+ m?s.*\))?$")
_JEST_LISTED = re.compile(rf"( +)(?:([✓✕○✎]) )?(.+?){TIMING}")
_JEST_FAILURE = _lines(r"^  ● (?!Console$)(.+)$")
_VITEST_END = _lines(r"^ Test Files  ")
_VITEST = _lines(r"^ +✓ (.+ > .+?)(?: \d+ms)?$|^ FAIL  (.+?)( \[ .+ \])?$")


def plain(output: str) -> str:
    return without_colour(output).replace("\r\n", "\n")


def read_results(output: str) -> list[Result]:
    """Every test that plain output names as passed or failed. Two tests may share a name."""
    # What a test printed may look like another runner's report.
    rest = _PYTEST_DETAILS.sub("", output)
    others = (read(rest) for read in (_unittest, _cargo, _go, _node, _jest, _vitest))
    return sorted(chain(_pytest(output), *others))


def stored_results(check: Outcome) -> list[Result]:
    """The results that `as_stored` put into a check's outcome."""
    result = check.result_as(CheckResult)
    passed = [Result(name, True) for name in (result.passed_tests or "").split("\n") if name]
    failed = (line.partition("\t") for line in (result.failed_tests or "").split("\n") if line)
    return passed + [Result(name, False, file) for name, _, file in failed]


def as_stored(results: list[Result]) -> tuple[str, str]:
    """The passed and the failed tests, a line for each."""
    passed = [each.name for each in results if each.passed]
    failed = [f"{each.name}\t{each.file}".rstrip("\t") for each in results if not each.passed]
    return "\n".join(passed), "\n".join(failed)


def _pytest(output: str) -> Iterator[Result]:
    summaries = "".join(_PYTEST_SUMMARY.findall(output))
    found = _PYTEST.findall(summaries)
    # A test is also listed as passed if only its teardown or a subtest failed.
    failed = {name for word, name in found if word != "PASSED"}
    for word, name in found:
        if word != "PASSED":
            yield Result(name, False, "" if "::" in name else name)
        elif name not in failed:
            yield Result(name, True)


def _unittest(output: str) -> Iterator[Result]:
    if not _UNITTEST_END.search(output):
        return
    failed = [_unittest_case(name, at, False) for name, at in UNITTEST_FAILURE.findall(output)]
    yield from failed
    names = {each.name for each in failed}
    for start, following in pairwise([*_UNITTEST_START.finditer(output), None]):
        assert start
        case = _unittest_case(start[1], start[2], True)
        # What the test prints stands between its name and its result.
        skipped = _UNITTEST_SKIP.search(output[start.end() : following and following.start()])
        if not (skipped or case.file or case.name in names):
            yield case


def _unittest_case(name: str, place: str, passed: bool) -> Result:
    if place.startswith("unittest.loader."):
        return Result(name, passed, name)
    if name.startswith(("setUp", "tearDown")):
        return Result(place, passed, place)
    return Result(unittest_name(name, place), passed)


def unittest_name(name: str, place: str) -> str:
    # Before Python 3.11, the brackets hold only the class.
    return place if place.endswith(f".{name}") else f"{place}.{name}"


def _cargo(output: str) -> Iterator[Result]:
    file = ""
    for binary, name, word in _CARGO.findall(output):
        if name:
            yield Result(f"{file}::{name}" if file else name, word == "ok")
        else:
            file = "" if binary.startswith("src/") else binary


def _go(output: str) -> Iterator[Result]:
    pending = []
    for word, name, package, unbuilt in _GO.findall(output):
        if name:
            pending.append((name, word == "PASS"))
            continue
        if unbuilt:
            yield Result(package, False, package)
        for test, passed in pending:
            place = None if passed else re.search(_GO_FILE.format(re.escape(test)), output)
            yield Result(f"{package}.{test}", passed, place[1] if place else "")
        pending.clear()


def _node(output: str) -> Iterator[Result]:
    if not _NODE_END.search(output):
        return
    found = []
    for _, word, name, details in _NODE_TAP.findall(output):
        if "type: 'suite'" not in details and not re.search(r" # (?:SKIP|TODO)\b", name):
            place = re.search(r"location: '(.+):\d+:\d+'", details)
            found.append(Result(name, word == "ok", place[1] if place else ""))
    listing, _, failures = output.partition("✖ failing tests:")
    places = {name: file for file, name in re.findall(r"test at (.+):\d+:\d+\n✖ (.+) \(", failures)}
    suites = set(re.findall(r"▶ (.+)", listing))
    for mark, name in _NODE_SPEC.findall(listing):
        if name in places or name not in suites:
            found.append(Result(name, mark == "✔", places.get(name, "")))
    for each in found:
        # Node lists a file that reported no test as if it were one.
        if not _SCRIPT.fullmatch(each.name):
            yield each
        elif not each.passed:
            yield each._replace(file=each.name)


def _jest(output: str) -> Iterator[Result]:
    if not _JEST_END.search(output):
        return
    parts = _JEST_FILE.split(output.partition("\nSummary of all failing tests")[0])
    for file, text in zip(parts[1::2], parts[2::2], strict=True):
        titles: list[str] = []
        for line in text.partition("\n\n")[0].split("\n"):
            if listed := _JEST_LISTED.fullmatch(line):
                titles[len(listed[1]) // 2 - 1 :] = [listed[3]]
                if listed[2] == "✓":
                    yield Result(" > ".join([file, *titles]), True)
        for name in dict.fromkeys(_JEST_FAILURE.findall(text)):
            if name == "Test suite failed to run":
                yield Result(file, False, file)
            else:
                yield Result(" > ".join([file, *name.split(" \u203a ")]), False)


def _vitest(output: str) -> Iterator[Result]:
    if _VITEST_END.search(output):
        for passed, failed, unloaded in _VITEST.findall(output):
            yield Result(passed or failed, bool(passed), failed if unloaded else "")

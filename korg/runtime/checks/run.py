"""Runs the check, and reads its output: the verdict, and how many tests ran.

The code under test can skip a test or end the process, and the check then passes with the user's
tests intact. The counts show that.
"""

import re
from dataclasses import replace
from typing import NamedTuple

from korg.history.events import CARGO, GO, NODE_FILE, CheckResult, report_of_check, tallies
from korg.runtime.checks.detect import read_text
from korg.runtime.checks.listing import has_later_steps, listing_command, without_listing
from korg.runtime.checks.results import as_stored, plain, read_results
from korg.runtime.commands import GAP, Ran, Runner, shortened
from korg.runtime.protocol import Outcome
from korg.runtime.sandbox import why_refused


def _any_line(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.MULTILINE)


_NO_PROGRAM = _any_line(r"not found$", r"No such file or directory$")
_NOT_INSTALLED = _any_line(
    r"^\S*make.*\] Error 127$",
    r"^.*python[\d.]*: No module named '?(?:pytest|nose2|tox|nox|coverage)'?$",
    r"^error: no such (?:sub)?command",
    r"^error: rustup could not choose a version",
    r"^npm (?:ERR!|error) Missing script",
    r"^\S*make(?:\[\d+\])?: \*\*\* No rule to make target .(?:test|check).\.",
)
_NO_TESTS = _any_line(
    r"^=* ?no tests ran in ",  # pytest
    r"^=* ?(?:\d+ (?:skipped|deselected|warnings?),? )+in \d",
    r"^s+ +\[100%\]$",
    r"^Ran 0 tests in ",  # unittest
    r"^Ran (\d+) tests? in .*\s+OK \(skipped=\1\)",
    r"^test result: ok\. 0 passed",  # cargo
    r"\[no test files\]$|\[no tests to run\]$|^no packages to test",  # go
    r"^[#\u2139] pass 0$",  # node
    r"^No tests found|^No test files found|^ +0 passing|^Error: no test specified",
    r"^\S*make(?:\[\d+\])?: (?:Nothing to be done for .(?:test|check).|.(?:test|check). is up to)",
)
_SOME_TESTS = _any_line(
    r"\b[1-9]\d* (?:passed|failed|xfailed|xpassed|passing|failing|errors?)\b",
    r"^(?:\S+ )?[sxX]*[.FE][.sxXFE]* +\[ *\d+%\]$",  # pytest -qq
    r"^Ran (?!0 )(\d+) tests? in .*\n(?!\s*OK \(skipped=\1\))",
    r"^test .* \.\.\. ok$",
    r"^ok\s(?!.*\[no tests to run\])(?!\d)|^FAIL\b",
    r"^[#\u2139] (?:pass|fail) [1-9]",
)
# These always report their results, unless the code under test ends the process first.
_REPORTS = re.compile(r"(?:\S*python[\d.]* -m (?:pytest|unittest)|\S*pytest)(?: [^|>;&]*)?")

_BROKE_OFF = _any_line(
    r"^!+ (?:Interrupted|stopping after|KeyboardInterrupt|_pytest|xdist)|^INTERNALERROR>",
    r"^panic: |^error: could not compile|^ +process didn't exit successfully: .*\(signal",
    r"^ +Errors +\d+ error",  # vitest, for errors outside any test
)
# What starts a command failed: korg's own programs say so last, and a system's says nothing else.
_NOT_STARTED = re.compile(
    r"^korg: (?:cannot start the command|the sandbox failed): (.+)\n\Z"
    r"|\A((?:bwrap|sandbox-exec): .+)\n\Z",
    re.MULTILINE,
)
# Enough for the names of some 80,000 tests.
_READ_BYTES = 8_000_000


def run_check(runner: Runner, command: str | None, timeout: float) -> Outcome:
    """Run the check, and read each test's result. The outcome's result is a `CheckResult`."""
    if command and command.strip():
        listing = listing_command(command, read_text(runner.folder / "package.json"))
        ran = runner.run(listing, timeout, pipefail=True, tail_bytes=_READ_BYTES)
        # After a timeout, the last test that was named is the best clue.
        shown = shortened(ran.output if ran.timed_out else without_listing(ran.output, listing))
        whole = plain(shown if ran.timed_out else ran.output)
        ran = replace(ran, output=shown)
        verdict, note = _judge(command, ran, plain(shown), timeout)
        if _why_not_run(ran.exit_code, ran.output):
            whole = ""  # The tests that came first say nothing of the check.
        counts = count_tests(whole, complete=ran.exit_code == 0 or "&&" not in command)
        passed, failed = as_stored(read_results(whole))
        if has_gap := bool(GAP.search(whole)):
            passed = ""
        broke_off = ran.timed_out or has_gap or has_later_steps(command) or _BROKE_OFF.search(whole)
        ran_to_end = bool(failed) and not broke_off
    else:
        command, ran, counts = None, Ran(None, "", 0, timed_out=False), CheckCounts()
        passed, failed, ran_to_end = "", "", False
        verdict, note = "unavailable", "there is no check to run; name one with --check."
    result = CheckResult(
        check=verdict,
        command=command,
        exit_code=ran.exit_code,
        timed_out=ran.timed_out,
        output=f"{ran.output.rstrip()}\nkorg: {note}".lstrip() if note else ran.output,
        passed_tests=passed,
        failed_tests=failed,
        ran_to_end=ran_to_end,
        **counts._asdict(),
    )
    return Outcome(verdict == "passed", result.fields())


def _judge(command: str, ran: Ran, output: str, timeout: float) -> tuple[str, str | None]:
    if ran.timed_out:
        return "failed", f"the check was stopped at its time limit of {timeout:g} s."
    if _why_not_run(ran.exit_code, output):
        return "unavailable", None
    # Some runners exit with the number of their failures, and those print a report.
    if ran.signal and not any(tallies(output)):
        return "failed", f"the check was killed by {ran.signal} before it finished."
    if not _SOME_TESTS.search(output):
        if (ran.exit_code == 127 and _NO_PROGRAM.search(output)) or _NOT_INSTALLED.search(output):
            return "unavailable", "the check's program is not installed in this environment."
        if _NO_TESTS.search(output) or (ran.exit_code == 5 and "pytest" in command):
            return "unavailable", "the check ran no tests."
        if ran.exit_code == 0 and _REPORTS.fullmatch(command.strip()):
            return "unavailable", "the check ended without reporting on any test."
    return ("passed" if ran.exit_code == 0 else "failed"), None


_ENDED_EARLY = re.compile(
    r"^!+ (?:Interrupted|stopping after)|^ERROR \S+\.py(?: - |$)|unittest\.loader\._FailedTest"
    r"|^ERROR: setUp(?:Class|Module)|^error: test failed, to rerun|Test suite failed to run"
    r"|\[build failed\]$|^panic: |" + NODE_FILE.format(r"not ok \d+ -|\u2716"),
    re.MULTILINE,
)


class CheckCounts(NamedTuple):
    """None is unknown. `tests` really ran: it leaves out the skipped and expected failures."""

    tests: int | None = None
    skipped: int | None = None


def count_tests(output: str, *, complete: bool = True) -> CheckCounts:
    """Count the tests in the output. Unless the run is `complete`, its skips are unknown."""
    reports = list(tallies(output))
    # These two report piece by piece, so a gap in the output is a gap in the count.
    if not reports or (GAP.search(output) and (CARGO.search(output) or GO.search(output))):
        return CheckCounts()
    tests, skipped = (sum(column) for column in zip(*reports, strict=True))
    whole = complete and not _ENDED_EARLY.search(output)
    return CheckCounts(max(tests, 0), skipped if whole else None)


def weakened(before: Outcome, after: Outcome) -> str | None:
    """A sentence if the check `after` really ran fewer tests than `before`, or skipped more."""
    was, now = before.result_as(CheckResult), after.result_as(CheckResult)
    if isinstance(was.skipped, int) and now.skipped and now.skipped > was.skipped:
        return f"The check skipped {_tests(now.skipped)}, and {was.skipped} before the change."
    if was.tests and isinstance(now.tests, int) and now.tests < was.tests:
        return f"The check ran {_tests(now.tests)}, and {was.tests} before the change."
    # Output that was shortened may have had its report in the gap.
    silent = after.success and not isinstance(now.tests, int) and "left out]" not in after.output
    if was.tests and silent:
        return f"The check reported on no test, and ran {was.tests} before the change."
    return None


def doubt_about(check: Outcome) -> str | None:
    """What the output of a check that exited with 0 shows against its passing, as a clause."""
    doubt = check.verdict == "passed" and report_of_check(check.result, check.success).doubt()
    return f"the check {doubt}" if doubt else None


def sandbox_refusal(check: Outcome) -> str | None:
    """A sentence, if the sandbox could not run the check or command."""
    return _why_not_run(check.result_as(CheckResult).exit_code or None, check.output)


def _why_not_run(exit_code: int | None, output: str) -> str | None:
    if why := why_refused(exit_code, output):
        return f"The WASM sandbox cannot run the check: {why}."
    found = exit_code and _NOT_STARTED.search(output)
    return f"korg could not run the check: {found[1] or found[2]}." if found else None


def _tests(count: int) -> str:
    return f"{count} test{'' if count == 1 else 's'}"

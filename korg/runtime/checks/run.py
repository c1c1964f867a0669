"""Runs the check, and decides whether it passed, failed or could not run."""

import re

from korg.history.events import CheckResult
from korg.runtime.checks.results import CheckCounts, count_tests
from korg.runtime.commands import Ran, Runner
from korg.runtime.protocol import Outcome
from korg.text import without_colour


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


def run_check(runner: Runner, command: str | None, timeout: float) -> Outcome:
    """Run the check, and give its whole output. Its result is a `CheckResult`."""
    if command and command.strip():
        ran = runner.run(command, timeout, pipefail=True)
        plain = without_colour(ran.output).replace("\r\n", "\n")
        verdict, note = _judge(command, ran, plain, timeout)
        counts = count_tests(plain, complete=ran.exit_code == 0 or "&&" not in command)
    else:
        command, ran, counts = None, Ran(None, "", 0, timed_out=False), CheckCounts()
        verdict, note = "unavailable", "there is no check to run; name one with --check."
    result = CheckResult(
        check=verdict,
        command=command,
        exit_code=ran.exit_code,
        timed_out=ran.timed_out,
        output=f"{ran.output.rstrip()}\nkorg: {note}".lstrip() if note else ran.output,
        **counts._asdict(),
    )
    return Outcome(verdict == "passed", result.fields())


def _judge(command: str, ran: Ran, output: str, timeout: float) -> tuple[str, str | None]:
    if ran.timed_out:
        return "failed", f"the check was stopped at its time limit of {timeout:g} s."
    if not _SOME_TESTS.search(output):
        if (ran.exit_code == 127 and _NO_PROGRAM.search(output)) or _NOT_INSTALLED.search(output):
            return "unavailable", "the check's program is not installed in this environment."
        if _NO_TESTS.search(output) or (ran.exit_code == 5 and "pytest" in command):
            return "unavailable", "the check ran no tests."
        if ran.exit_code == 0 and _REPORTS.fullmatch(command.strip()):
            return "unavailable", "the check ended without reporting on any test."
    return ("passed" if ran.exit_code == 0 else "failed"), None

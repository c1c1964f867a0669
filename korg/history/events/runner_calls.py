"""Decides whether a call ran tests, and what its command and output show of them.

The answer is stored with the call. A certificate thus needs no long output, and these rules may
grow without changing what a verifier recomputes.
"""

import re
import shlex
from itertools import dropwhile, pairwise
from typing import NamedTuple

from korg.history.events.runner_output import ends_cleanly, plain, shows_a_failure, shows_a_run
from korg.history.events.tools import RunnerReport
from korg.ledger.canonical import Json
from korg.ledger.untrusted import texts_in

_LONGEST_COMMAND = 32_768
_LONGEST_OUTPUT = 2**20
_OPERATORS = "();<>|&\n"
_HERE_DOCUMENT = re.compile(r"""(?ms)<<-? *['"]?(\w+)['"]?([^\n]*)$.*?^\t*\1$""")
_PLAIN_WORDS = re.compile(r"[\w./=:@,+ -]*")
_SHELL = re.compile(r"(?:ba|z|da)?sh(?: -\w+| pipefail)* -\w*c")
# A word that comes before the program, and the starts of commands that run another one.
_LEAD = re.compile(r"\w+=.*|[{}!]|if|then|else|do", re.DOTALL)
_LAUNCHER = re.compile(
    r"(?:env|time|timeout|nice|nohup|exec|stdbuf|xvfb-run|npx|bunx|uvx|pnpm|yarn|korg exec"
    r"|(?:uv|poetry|pdm|pipenv|hatch|pixi|conda|coverage) run"
    r"|(?:bundle|npm|docker(?: compose)?) exec|python[\d.]* -m coverage run)(?= )"
)
_RUNNER = re.compile(
    r"""(?: py\.?test | unittest | tox | nox | jest | vitest | mocha | rspec
    | (?:python|pypy)[\d.]*(?:\ -\S+(?:\ [^-\s]\S*)?)*?\ (?:-m\ ?(?:pytest|unittest|tox|nox)
        | manage\.py\ test | test\w*\.py | \w+_test\.py)
    | node(?:\ \S+)*?\ (?:--test|(?:jest|vitest|mocha)(?:\.[cm]?js)?)
    | (?:cargo|go|g?make|just|npm|pnpm|yarn|bun|rake)(?:\ (?:[-+]\S+(?:\ \S+)??|\w+=\S*))*
        \ (?:run\ |run-script\ )?(?:tests?(?:[-:_]\S+)?|t|spec|nextest)
    | g?make(?:\ \S+)*?\ (?:tests?|check)
    )(?=\ |$)""",
    re.VERBOSE,
)
_LISTING = re.compile(
    r" (?:--help|-h|--version|--co|--collect-?only|--?list|--listTests|--no-run|--dry-run)(?![\w-])"
)
# These could print a report that is not this run's.
_READERS = frozenset(["cat", "tail", "head", "grep", "rg", "sed", "awk", "less", "curl", "base64"])
_REPORT = re.compile(
    r"\d (?:passed|passing|examples?,)|Ran \d+ test|pass \d"
    r"|\bok(?:\s|\\t)+\S+(?:\s|\\t)+[\d(]|100%\]"
)
# `make` and `npm` print each command of a script before they run it.
_ECHOED = re.compile(r"(?m)^(?:[>$+] )?(?:echo|printf|(?:bundle exec )?rspec|mocha|go test) .*")
_LEFT_OUT = re.compile(r"left out\]|truncated")
_UNFINISHED = ("interrupted", "background", "timed_out", "signal", "unfinished")


class _Command(NamedTuple):
    """A simple command, with the operator after it."""

    words: list[str]
    then: str
    # Whether some of its output goes to a file.
    diverted: bool = False

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    @property
    def line(self) -> str:
        """Its words without their folders, and each as one word."""
        names = (word if word[:1] == "-" else word.rpartition("/")[2] for word in self.words)
        return " ".join("_".join(name.split()) or "_" for name in names)

    @property
    def runs_tests(self) -> bool:
        line = self.line[:1024]
        if not _LAUNCHER.match(line):
            return bool(_RUNNER.match(line))
        starts = (0, *(space.end() for space in re.finditer(" ", line)))
        installs = re.search(r" (?:add|install|remove|why|which|echo) ", line)
        return not installs and any(_RUNNER.match(line, start) for start in starts)


def runs_tests(script: str) -> bool:
    return any(command.runs_tests for command in _parse(script))


def report_of_call(args: Json, result: object, success: bool) -> RunnerReport | None:
    """What a call shows of its tests. None if its command starts no test runner."""
    given = args.get("command", args.get("cmd"))
    script = shlex.join(map(str, given)) if isinstance(given, list) else str(given)
    commands = _parse(script)
    if not any(command.runs_tests for command in commands):
        return None
    members = result if isinstance(result, dict) else {"output": result}
    if args.get("run_in_background") or args.get("is_background"):
        members = members | {"background": True}
    return _report(script, commands, members, success)


def report_of_check(result: Json, success: bool) -> RunnerReport:
    """What korg's own check shows of its tests. Its command may be any program."""
    script = str(result.get("command") or "")
    return _report(script, _parse(script), result, success)


def _report(script: str, commands: list[_Command], result: Json, success: bool) -> RunnerReport:
    whole = "\n".join(texts_in({name: item for name, item in result.items() if name != "command"}))
    # Gemini CLI puts a label before the first line.
    output = re.sub(r"(?m)^Output: ", "", plain(whole[-_LONGEST_OUTPUT:]))
    code, ran = result.get("exit_code"), shows_a_run(output)
    failed = not success or bool(code) or shows_a_failure(output)
    runners = [n for n, command in enumerate(commands) if command.runs_tests]
    echoed = _ECHOED.findall(output)
    listings = [_LISTING.search(commands[n].line) for n in runners]
    if (listings and all(listings)) or any(map(_LISTING.search, echoed)):
        return RunnerReport(ran=False, failed=failed, conclusive=True)
    rest = commands[runners[0] if runners else 0 :]
    doubtful = (
        ran is None
        or not commands
        or any(map(result.get, _UNFINISHED))
        or any(command.then == "&" for command in rest)
        or any(map(_REPORT.search, (_HERE_DOCUMENT.sub("", script), *echoed)))
        or any(_reads_a_file(commands, n) for n in range(len(commands)))
        or (code is None and not ends_cleanly(output))
    )
    if any(command.then != "&&" for command in rest[:-1]):
        # The exit code is another command's, so the output must tell everything.
        cut = result.get("output_truncated") or _LEFT_OUT.search(output)
        seen = len(runners) <= 1 and not cut and ends_cleanly(output) and _hides_nothing(rest)
        doubtful = doubtful or not seen
    return RunnerReport(ran=bool(ran), failed=failed, conclusive=not doubtful)


def _reads_a_file(commands: list[_Command], n: int) -> bool:
    command, piped = commands[n], n > 0 and commands[n - 1].then == "|"
    quiet = command.diverted or {"-i", "-q"} & set(command.words)
    substitutes = command.program in ("echo", "printf") and re.search(r"\$\(|`", command.line)
    return not quiet and bool(substitutes or (command.program in _READERS and not piped))


def _hides_nothing(commands: list[_Command]) -> bool:
    """Whether the first command runs to its end, and the end of its output arrives as it was."""
    if commands[0].diverted or "timeout" in commands[0].line.split():
        return False
    # The end of a loop's output is only that of its last round.
    if {"done", "tail"} <= {command.program for command in commands}:
        return False
    for command, following in pairwise(commands):
        if command.then == "|" and following.program not in ("tee", "cat", "tail"):
            return False
    return True


def _parse(script: str) -> list[_Command]:
    """The simple commands of a script, and of the scripts that it gives to `sh -c`."""
    if len(script) > _LONGEST_COMMAND:
        return []
    if _PLAIN_WORDS.fullmatch(script):
        words = list(dropwhile(_LEAD.fullmatch, script.split()))
        return _unwrapped(_Command(words, ";")) if words else []
    text = re.sub(r"(?m)(?:^| )#[^'\"\n]*$|^ *#.*", "", _HERE_DOCUMENT.sub(r"\2", script))
    text = re.sub(r"\\\n|\d?>&\d", " ", text).replace("|&", "|")
    lexer = shlex.shlex(text + "\n", posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = iter(list(lexer))
    except ValueError:
        return []
    commands: list[_Command] = []
    words = []
    diverted = False
    for token in tokens:
        if not token or token.strip(_OPERATORS):
            words += [token] if words or not _LEAD.fullmatch(token) else []
        elif "<" in token or ">" in token:
            diverted = diverted or ">" in token
            next(tokens, None)
        elif then := token.strip("()\n") or ";" * ("\n" in token):
            commands += _unwrapped(_Command(words, then, diverted)) if words else []
            words, diverted = [], False
    return commands


def _unwrapped(command: _Command) -> list[_Command]:
    line = command.line
    shell = (_SHELL.search if _LAUNCHER.match(line) else _SHELL.match)(line)
    script = command.words[line[: shell.end()].count(" ") + 1 :] if shell else []
    if not (script and (inner := _parse(script[0]))):
        return [command]
    # What limits or diverts the shell does so to each of its commands.
    diverted = command.diverted or line.startswith("timeout ")
    inner = [each._replace(diverted=each.diverted or diverted) for each in inner]
    then = "&" if inner[-1].then == "&" else command.then
    return [*inner[:-1], inner[-1]._replace(then=then)]

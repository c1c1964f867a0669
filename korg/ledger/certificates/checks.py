"""What the attestation counts as a check, and as a test file.

Verifiers recompute both, so these rules are frozen with version 1. That is why they are not the
rules of `korg.runtime.checks`, which may grow.
"""

import re

from korg.ledger.canonical import Json
from korg.ledger.events import TOOL_CALL, Event

_RESULTS = ("passed", "failed", "unavailable")
# Nothing may follow that could hide the exit code: no pipe, list or background job.
_TEST_COMMAND = re.compile(
    r"""(?:cd\ [^\ |;&\n]+\ &&\ )?(?:(?:uv|poetry)\ run\ |npx\ )?(?:[\w./-]*/)?
    (?: pytest | tox | jest | vitest | python[\d.]*\ -m\ (?:pytest|unittest) | node\ --test
      | (?:cargo|go|make)\ test | make\ check | (?:npm|pnpm|yarn)\ (?:run\ )?test
    )(?:\ [^|;&\n]*)?(?:\ 2>&1)?""",
    re.VERBOSE | re.ASCII,
)
_LONGEST_COMMAND = 1024
_TEST_FOLDERS = frozenset(
    {"test", "tests", "testdata", "spec", "e2e", "__tests__", "__snapshots__", "__mocks__"}
)
_TEST_WORDS = frozenset({"test", "tests", "spec", "snap", "conftest", "pytest", "jest", "vitest"})


def check_of(event: Event) -> Json | None:
    if event.type != TOOL_CALL or "denied" in event.result:
        return None
    result, command = event.result.get("check"), event.args.get("command")
    # An agent can report a call of any name. Only one with a start was a step of korg's.
    if event.started and result in _RESULTS and event.tool == "check":
        kind, command = "check", event.result.get("command")
    elif event.started and result in _RESULTS and event.tool == "land":
        kind, command = "merged landing" if event.result.get("merged") is True else "landing", None
    elif _runs_tests(command):
        kind, result = "command", _result_of_command(event)
    else:
        return None
    return {
        "seq": event.seq,
        "kind": kind,
        "command": command if isinstance(command, str) else None,
        "result": result,
        "speculative": event.speculative,
    }


def is_test_path(path: str) -> bool:
    *folders, name = path.split("/")
    return not (
        _TEST_FOLDERS.isdisjoint(folders) and _TEST_WORDS.isdisjoint(re.split("[-_.]", name))
    )


def _runs_tests(command: object) -> bool:
    return (
        isinstance(command, str)
        and len(command) <= _LONGEST_COMMAND
        and _TEST_COMMAND.fullmatch(command) is not None
    )


def _result_of_command(event: Event) -> str:
    code = event.result.get("exit_code")
    if type(code) is int:
        return "passed" if code == 0 and event.success else "failed"
    return "no failure reported" if event.success else "failed"

"""What a certificate's events add up to. Each version is frozen, because verifiers recompute it.

The events are untrusted: a field of the wrong type reads as absent, and nothing here raises.
"""

import re
from collections.abc import Iterator, Mapping

from korg.ledger import values
from korg.ledger.canonical import Json
from korg.ledger.certificates.paths import changed_paths, path_of
from korg.ledger.events import (
    GAP,
    INFERENCE,
    PROMPT,
    RESTORE_STARTED,
    REWIND,
    SESSION_COMPLETE,
    STEP_STARTED,
    TOOL_CALL,
    Event,
)
from korg.ledger.untrusted import as_integer, as_list, as_object, as_text

ATTESTATION_VERSION = 2
# Verifiers recompute what is a check and a test file, so these rules are frozen with version 1.
# Version 2 adds the `test_report` that a call is recorded with, whose rules may grow.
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


def attest(
    events: list[Json], blobs: Mapping[str, str], version: int = ATTESTATION_VERSION
) -> Json:
    read = [Event(event) for event in events]
    paths, unread = changed_paths(read, blobs)
    return {
        "version": version,
        "paths": paths,
        "checks": [check for event in read if (check := check_of(event, version))],
        "tests_changed": _tests_changed(read, paths),
        "rewinds": list(_rewinds(read)),
        "denials": [
            {"seq": event.seq, "tool": event.tool, "reason": as_text(event.result["denied"])}
            for event in read
            if event.type == TOOL_CALL and not event.success and "denied" in event.result
        ],
        "not_captured": _not_captured(read, blobs) | {"unread_changes": unread},
    }


def _tests_changed(events: list[Event], paths: list[Json]) -> list[object]:
    # A run also finds what no name gives away, such as tests inside a Rust source file.
    reported = {
        path
        for event in events
        if event.tool == SESSION_COMPLETE
        for path in as_list(event.result.get("tests_changed"))
        if isinstance(path, str)
    }
    changed = (
        path_of(entry["path"])
        for entry in paths
        if (entry["before"], entry["before_mode"]) != (entry["after"], entry["after_mode"])
    )
    return [values.encode(path) for path in changed if is_test_path(path) or path in reported]


def _rewinds(events: list[Event]) -> Iterator[Json]:
    restores = {event.seq for event in events if event.type == RESTORE_STARTED}
    for event in events:
        if event.type != TOOL_CALL and (event.type == REWIND or event.started in restores):
            kind = event.type
        elif event.type == TOOL_CALL and event.tool == "rollback" and event.success:
            kind = "rollback"
        else:
            continue
        yield {
            "seq": event.seq,
            "kind": kind,
            "target": as_integer(event.body.get("target_seq_id")),
            "speculative": event.speculative,
        }


def _not_captured(events: list[Event], blobs: Mapping[str, str]) -> Json:
    closed = {event.started for event in events}
    last_calls = {each.session: each for each in events if each.type in (TOOL_CALL, STEP_STARTED)}
    with_snapshot = {event.session for event in events if event.snapshot}
    named_blobs = {
        reference["sha256"]
        for event in events
        for reference in as_list(event.body.get("payload_refs"))
        if isinstance(reference, dict) and isinstance(reference.get("sha256"), str)
    }
    return {
        "gaps": [
            {"seq": event.seq, "reason": as_text(event.body.get("reason"))}
            for event in events
            if event.type == GAP
        ],
        "open_steps": [
            event.seq
            for event in events
            if event.type in (STEP_STARTED, RESTORE_STARTED)
            and "resumes" not in event.body
            and event.seq not in closed
        ],
        "imported_calls": [
            event.seq
            for event in events
            if event.imported and event.tool not in (PROMPT, INFERENCE, SESSION_COMPLETE)
        ],
        "sessions_without_snapshot": sorted(last_calls.keys() - with_snapshot),
        "sessions_without_end": sorted(
            name for name, last in last_calls.items() if not _ends(last)
        ),
        "redacted": [event.seq for event in events if "redacted" in event.body],
        "blobs_left_out": len(named_blobs - blobs.keys()),
    }


def _ends(call: Event) -> bool:
    """Whether a call ends its session. A session of `korg exec` has only one call."""
    return call.tool == SESSION_COMPLETE or (call.agent, call.tool) == ("korg:exec", "exec")


def check_of(event: Event, version: int) -> Json | None:
    if event.type != TOOL_CALL or "denied" in event.result:
        return None
    result, command = event.result.get("check"), event.args.get("command")
    # An agent can report a call of any name. Only one with a start was a step of korg's.
    if event.started and result in _RESULTS and event.tool == "check":
        kind, command = "check", event.result.get("command")
    elif event.started and result in _RESULTS and event.tool == "land":
        kind, command = "merged landing" if event.result.get("merged") is True else "landing", None
    elif version > 1 and as_object(event.body.get("test_report")):
        kind, command = "command", event.args.get("cmd") if command is None else command
    elif _runs_tests(command):
        kind, result = "command", _result_of_command(event)
    else:
        return None
    return {
        "seq": event.seq,
        "kind": kind,
        "command": command if isinstance(command, str) else None,
        "result": result if version == 1 else result_of_tests(event, result),
        "speculative": event.speculative,
    }


def result_of_tests(event: Event, stated: object) -> str:
    """A check's result from version 2 on. `stated` is what its exit code alone would make it."""
    report = as_object(event.body.get("test_report"))
    failed = report.get("failed") is True or not event.success
    conclusive = report.get("conclusive") is True
    if conclusive and report.get("ran") is True and not failed:
        return "passed"
    if stated == "unavailable":
        return "unavailable"
    if failed or stated == "failed":
        return "failed"
    return "no tests ran" if conclusive else "unconfirmed"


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

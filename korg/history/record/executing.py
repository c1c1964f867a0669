"""Runs a command as one recorded step, for `korg exec`."""

import os
import shlex
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from korg.errors import KorgError
from korg.history.events import EXEC, Actor, ExecArgs, ToolResult, reports_in, runs_tests
from korg.history.project import Project, current_folder
from korg.history.read import Entry, changes_of, snapshot_of
from korg.history.record.calls import Call
from korg.history.record.passthrough import KEPT_BYTES, Passthrough
from korg.history.record.recorder import Recorder
from korg.ledger.events import Event
from korg.ledger.redaction import redact_text
from korg.workspace.paths import covers
from korg.workspace.restore import vanished_since
from korg.workspace.trees import Snapshot, read_meta

OUTPUT_CHARS = 8000

NOT_FOUND = 127
NOT_EXECUTABLE = 126


@dataclass(frozen=True)
class Executed:
    event: Event
    exit_code: int
    # Why the command could not be started.
    error: str | None
    # Paths that no snapshot holds and that were not reported before, each with the reason.
    newly_skipped: dict[str, str]
    # What the command deleted or changed, and no snapshot holds.
    unrestorable: list[str]


def execute(recorder: Recorder, argv: Sequence[str]) -> Executed:
    """Run `argv` as a step. It starts only once the snapshot before it is on disk."""
    ledger = recorder.ledger
    ledger.prepare()
    previous = ledger.last(snapshot_of=ledger.folder_id)
    step = recorder.start(Call(Actor.EXEC, EXEC, _args(argv, recorder.project.root).fields()))
    with Passthrough() as passthrough:
        began = time.monotonic()
        code, result = _run(passthrough, argv, recorder.project)
        duration_ms = round(1000 * (time.monotonic() - began))
        try:
            event = recorder.finish(step, result, code == 0, duration_ms)
        except (KorgError, OSError) as error:
            raise KorgError(
                f"The command ran and exited with {code}, but its end was not recorded: {error}",
                f"Once that is mended, `korg rewind --before {step.start.seq}` takes it back.",
            ) from error
    if not event.has_snapshot:
        return Executed(event, code, result.error, {}, [])

    def skipped(snapshot: Snapshot) -> dict[str, str]:
        return dict(read_meta(recorder.project.store, snapshot).skipped)

    known = skipped(snapshot_of(previous)) if previous else {}
    now = skipped(snapshot_of(step.start)) | skipped(snapshot_of(event))
    new = {path: reason for path, reason in now.items() if path not in known}
    new |= dict.fromkeys(_newly_ignored(recorder.project, event), "now ignored")
    lost = vanished_since(recorder.folder, snapshot_of(step.start), snapshot_of(event))
    lost = sorted({*lost, *Entry(event, ledger=ledger).lost})
    return Executed(event, code, result.error, new, lost)


def _newly_ignored(project: Project, event: Event) -> list[str]:
    """Files that left the snapshot but not the disk."""
    ignored = read_meta(project.store, snapshot_of(event)).ignored
    return [
        change.path
        for change in changes_of(project.ledger, event)
        if covers(ignored, change.path) and os.path.lexists(project.root / change.path)
    ]


def _args(argv: Sequence[str], root: Path) -> ExecArgs:
    here = current_folder()
    # Quoting can hide a secret from redaction, and so can a split such as `--token` `VALUE`.
    command = shlex.join(map(redact_text, argv))
    words = list(argv) if redact_text(command) == command else None
    cwd = here.relative_to(root) if here.is_relative_to(root) else here
    return ExecArgs(command, str(cwd), words)


def _run(passthrough: Passthrough, argv: Sequence[str], project: Project) -> tuple[int, ToolResult]:
    """The exit code as a shell would give it, and the result to record."""
    tests = runs_tests(shlex.join(argv))
    try:
        code = passthrough.run(argv, read_terminal=tests)
    except FileNotFoundError:
        return NOT_FOUND, ToolResult(exit_code=NOT_FOUND, error="command not found")
    except OSError as error:
        reason = str(error.strerror).lower()
        return NOT_EXECUTABLE, ToolResult(exit_code=NOT_EXECUTABLE, error=reason)
    result = _tail(passthrough.output, project, tests) if passthrough.output else ToolResult()
    if code < 0:
        code, result = 128 - code, result.replace(signal=signal.strsignal(-code))
    return code, result.replace(exit_code=code)


def _tail(output: bytes, project: Project, of_tests: bool) -> ToolResult:
    text = output.decode(errors="replace")
    if len(text) <= OUTPUT_CHARS and len(output) < KEPT_BYTES:
        return ToolResult(text)
    # Redacted before the cut, which could take away what marks a secret as one.
    text = redact_text(text, project.secrets.values())
    tail = text[-OUTPUT_CHARS:]
    # What the tests printed can come after the runner's report, and push it out.
    earlier = reports_in(text).removesuffix(reports_in(tail)) if of_tests else ""
    return ToolResult(tail, output_truncated=True, earlier_reports=earlier or None)

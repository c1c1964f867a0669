"""The one door through which history is written: lock, snapshot, redact, append, sign."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from uuid import uuid4

from korg.history.presence import LAPSES_AFTER, present
from korg.history.projects import Project
from korg.history.states import snapshot_of
from korg.history.steps import close_dead_steps, difference, open_steps_of, outcome, record_gap
from korg.ledger.canonical import Json
from korg.ledger.events import (
    FILES_CHANGED,
    GAP,
    PROMPT,
    RESTORE_STARTED,
    STEP_STARTED,
    TOOL_CALL,
    Draft,
    Event,
    start_id,
)
from korg.settings import SnapshotSettings
from korg.workspace.folder import Folder
from korg.workspace.meta import same_files
from korg.workspace.snapshot import Snapshot

Progress = Callable[[int, int], None]

USER = "human:user"


@dataclass(frozen=True)
class Branch:
    """A folder other than the project's own: a worktree."""

    id: str
    folder: Folder


@dataclass(frozen=True)
class Where:
    """An event's place in its session: its cause, and its branch unless that is the project's."""

    parent: int | None = None
    branch: Branch | None = None
    tags: dict[str, str] = field(default_factory=dict)

    def under(self, parent: Event) -> "Where":
        return replace(self, parent=parent.seq)


@dataclass(frozen=True)
class Call:
    agent: str
    tool: str
    args: Json
    where: Where = Where()
    # A call from outside is recorded once, however often it is reported.
    source_id: str | None = None


@dataclass(frozen=True)
class Step:
    """A call that may write, between its two events."""

    call: Call
    start: Event


def new_session(kind: str) -> str:
    return f"{kind}-{os.urandom(4).hex()}"


def project_folder(project: Project, settings: SnapshotSettings) -> Folder:
    cache = project.path / "cache" / "scan"
    return Folder(project.root, project.store, settings, cache, restorable=True)


@contextmanager
def recording(
    project: Project,
    settings: SnapshotSettings,
    session: str,
    progress: Progress | None = None,
    *,
    recorded_by: str = Draft.recorded_by,
) -> Iterator["Recorder"]:
    with present(project, session):
        yield Recorder(project, project_folder(project, settings), session, progress, recorded_by)


class Recorder:
    """Writes one session's events. Safe from several threads. Open it with `recording`."""

    def __init__(
        self,
        project: Project,
        folder: Folder,
        session: str,
        progress: Progress | None,
        recorded_by: str,
    ) -> None:
        self.project = project
        self.ledger = project.ledger
        self.folder = folder
        self.session = session
        self._progress = progress
        self._recorded_by = recorded_by
        self._open: set[int] = set()

    def record(
        self, event_type: str, fields: Json, where: Where, source_id: str | None = None
    ) -> Event:
        branch = where.branch
        return self.ledger.append(
            Draft(
                event_type,
                fields,
                self.session,
                parent=where.parent,
                branch=branch.id if branch else None,
                speculative=branch is not None,
                source_id=source_id,
                recorded_by=self._recorded_by,
                tags=where.tags,
            )
        )

    def call(self, call: Call, result: Json, success: bool = True, duration_ms: int = 0) -> Event:
        """Record a call that cannot have changed a file."""
        fields = _call_fields(call, result, success, duration_ms)
        return self.record(TOOL_CALL, fields, call.where, call.source_id)

    def witness(
        self,
        call: Call,
        result: Json,
        success: bool = True,
        duration_ms: int = 0,
        more: Json | None = None,
    ) -> Event:
        """Record a call with the folder as it is now. No change is credited to the call."""
        fields = _call_fields(call, result, success, duration_ms) | (more or {})
        with self.project.lock.held():
            fields |= {"after": asdict(self.observe())}
            return self.record(TOOL_CALL, fields, call.where, call.source_id)

    def prompt(self, text: str, details: Json | None = None) -> Event:
        """Record what the user asked for, with the folder as it was at that moment."""
        return self.witness(Call(USER, PROMPT, {"prompt": text} | (details or {})), {})

    def start(self, call: Call, lapses_after: int | None = None) -> Step:
        """The lock is not held while the step runs.

        A step ends with its process. One that `lapses_after` so many seconds belongs to no
        process, and any recorder of the session may close it.
        """
        with self.project.lock.held():
            before = self.observe(call.where.branch)
            # Not the names of a tool call's fields, so that other readers count the step once.
            fields: Json = {"agent": call.agent, "tool": call.tool, "input": call.args}
            fields |= {"before": asdict(before)}
            if lapses_after is not None:
                fields[LAPSES_AFTER] = lapses_after
            source_id = call.source_id and start_id(call.source_id)
            start = self.record(STEP_STARTED, fields, call.where, source_id)
            self._open.add(start.seq)
        return Step(call, start)

    def finish(self, step: Step, result: Json, success: bool, duration_ms: int) -> Event:
        fields = _call_fields(step.call, result, success, duration_ms)
        return self._close(step, TOOL_CALL, fields, step.call.source_id)

    def abandon(self, step: Step, reason: str) -> Event:
        """Close a step whose result will never be known."""
        return self._close(step, GAP, {"reason": reason})

    def open_branch(
        self, folder: Folder, event_type: str, fields: Json, where: Where
    ) -> tuple[Branch, Event]:
        """Record the first event of a new branch, with its first snapshot."""
        branch = Branch(str(uuid4()), folder)
        with self.project.lock.held():
            fields = fields | {"after": asdict(folder.snapshot())}
            return branch, self.record(event_type, fields, replace(where, branch=branch))

    def observe(self, branch: Branch | None = None) -> Snapshot:
        """Snapshot a branch, and record what changed there while no step was running.

        Hold the project's lock until the event that uses the snapshot is recorded.
        """
        self.ledger.prepare()
        now = self._folder(branch).snapshot(None if branch else self._progress)
        branch_id = branch.id if branch else self.ledger.id
        close_dead_steps(self.project, branch_id, now, self.session, self._open)
        last = self.ledger.last(snapshot_of=branch_id)
        if last is None:
            self.ledger.append(Draft(FILES_CHANGED, {"first": True, "after": asdict(now)}))
        elif last.type == RESTORE_STARTED:
            reason = {"reason": "korg was stopped while it restored files."}
            record_gap(self.ledger, last, reason | self.difference(snapshot_of(last), now))
        elif not open_steps_of(self.ledger, branch_id):
            then = snapshot_of(last)
            if then != now and not same_files(self.project.store, then, now):
                fields = self.difference(then, now)
                if branch:
                    self.record(FILES_CHANGED, fields, Where(branch=branch))
                else:
                    self.ledger.append(Draft(FILES_CHANGED, fields))
        return now

    def difference(self, before: Snapshot, after: Snapshot) -> Json:
        return difference(self.project, before, after)

    def _folder(self, branch: Branch | None) -> Folder:
        return branch.folder if branch else self.folder

    def _close(
        self, step: Step, event_type: str, fields: Json, source_id: str | None = None
    ) -> Event:
        start, where = step.start, step.call.where
        with self.project.lock.held():
            after = self._folder(where.branch).snapshot()
            fields = fields | outcome(self.project, start, after)
            event = self.record(event_type, fields, where, source_id)
            self._open.discard(start.seq)
        return event


def _call_fields(call: Call, result: Json, success: bool, duration_ms: int) -> Json:
    return {
        "source_agent": call.agent,
        "tool_name": call.tool,
        "args": call.args,
        "result": result,
        "success": success,
        "duration_ms": duration_ms,
    }

"""A folder and its history."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from korg.api.session import Session, checked
from korg.api.values import Change, Event, Rewind, Verification
from korg.errors import KorgError, Refusal
from korg.history.project import projects
from korg.history.proof.verification import verify_project
from korg.history.read.entries import Entry
from korg.history.read.interrupted import interrupted_restore
from korg.history.read.listing import Query, list_entries
from korg.history.record.ingest import Name, check_call
from korg.history.record.recorder import Recorder, new_session, recording
from korg.history.restore import previews
from korg.history.restore.checkpoints import create_checkpoint, seq_named, target_named
from korg.history.restore.rewind import (
    Preview,
    RewindTarget,
    preview,
    redo_target,
    rewind,
    snapshot_settings,
)
from korg.history.restore.undo import plan_undo, undo, undo_to_redo
from korg.ledger.events import PROMPT
from korg.settings import load_settings

_DOOR = "korg:api"


def open_project(folder: str | os.PathLike[str] | None = None) -> "Project":
    """The project in `folder`, or else the one that a korg command would find from here."""
    return Project(projects.open_project(None if folder is None else Path(folder)))


class Project:
    """Get one from `open_project`. Safe from many threads, and beside other processes."""

    def __init__(self, project: projects.Project) -> None:
        self._project = project
        # Made here, so that all threads share one of each.
        self._ledger, _, _ = project.ledger, project.lock, project.store

    @property
    def root(self) -> Path:
        return self._project.root

    @contextmanager
    def session(self, agent: str) -> Iterator[Session]:
        """A new session in which `agent`, such as `agent:my-bot@1.0`, acts."""
        check_call(checked("agent", agent, Name), PROMPT)
        settings, name = load_settings(self.root).snapshot, new_session("python")
        with recording(self._project, settings, name, recorded_by=_DOOR) as recorder:
            session = Session(recorder, agent)
            try:
                yield session
            finally:
                session._ended = True

    def events(self, *, session: str | None = None, abandoned: bool = False) -> Iterator[Event]:
        """The live timeline, oldest first. `abandoned` adds what rewinds took off it."""
        yield from map(_event, list_entries(self._project, Query(session, abandoned=abandoned)))
        if damage := self._ledger.damage():
            raise KorgError(f"The ledger is damaged: {damage}.", "Run `korg verify`.")

    def rewind(self, seq: int | str, *, before: bool = False, dry_run: bool = False) -> Rewind:
        """Restore the folder as it was just after event `seq`, or just `before` it."""
        with self._restoring("rewind") as recorder:
            return _go(recorder, target_named(self._project, _word(seq), before=before), dry_run)

    def undo(self, seq: int | str, *, dry_run: bool = False) -> Rewind:
        """Reverse one step and leave later work alone. A conflict is a `Refusal`."""
        with self._restoring("undo") as recorder:
            return _undo(recorder, seq_named(self._project, _word(seq)), dry_run)

    def redo(self, *, dry_run: bool = False) -> Rewind:
        """Take the last rewind or undo back."""
        with self._restoring("rewind") as recorder:
            if later := undo_to_redo(self._ledger):
                return _undo(recorder, later.seq, dry_run, redo=True)
            return _go(recorder, redo_target(self._ledger), dry_run)

    def checkpoint(self, name: str) -> int:
        """Name the present, and return the seq that the name stands for."""
        with self._restoring("checkpoint") as recorder:
            event = create_checkpoint(recorder, checked("name", name, str))
        return int(event.body["target_seq_id"])

    def verify(self) -> Verification:
        """Check every hash, link and signature of the ledger, and its signed head."""
        verdict = verify_project(self._project)
        return Verification(
            valid=verdict.valid,
            event_count=verdict.event_count,
            tip=verdict.tip,
            errors=tuple(verdict.errors),
            notes=tuple(verdict.notes),
        )

    def close(self) -> None:
        with self._ledger.lock.held():
            self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _restoring(self, kind: str) -> Iterator[Recorder]:
        project = self._project
        settings, _ = snapshot_settings(project)
        with (
            recording(project, settings, new_session(kind), recorded_by=_DOOR) as recorder,
            project.lock.held(),
        ):
            if intent := interrupted_restore(project):
                raise Refusal(
                    f"The restore that began at event {intent.seq} was interrupted.",
                    "`korg rewind --continue` finishes it; `korg rewind --abort` undoes it.",
                )
            yield recorder


def _word(seq: int | str) -> str:
    return seq if isinstance(seq, str) else str(checked("seq", seq, int))


def _go(recorder: Recorder, target: RewindTarget, dry_run: bool) -> Rewind:
    if dry_run:
        return _rewind(None, preview(recorder, target))
    event, done = rewind(recorder, target, by=_DOOR)
    return _rewind(event.seq, done)


def _undo(recorder: Recorder, seq: int, dry_run: bool, *, redo: bool = False) -> Rewind:
    shown = plan_undo(recorder, [seq])
    event = None if dry_run else undo(recorder, [seq], shown, _DOOR, redo=redo)
    remarks = *previews.ignored_remarks(shown.plan), *previews.shared_remarks(shown)
    return Rewind(
        seq=event.seq if event else None,
        target=shown.steps[0].seq,
        paths=tuple(previews.plan_paths(shown.plan)),
        notes=tuple(remark.text for remark in remarks),
    )


def _event(entry: Entry) -> Event:
    event = entry.event
    return Event(
        seq=event.seq,
        type=event.type,
        timestamp=event.timestamp or "",
        session=event.session,
        parent=entry.parent,
        agent=entry.agent,
        tool=entry.tool,
        args=entry.read(entry.args),
        result=entry.read(event.body.get("result")),
        success=None if entry.unclosed in ("running", "rewound") else not entry.failed,
        changes=tuple(Change(path=c["path"], status=c["status"]) for c in entry.changes()),
        abandoned=entry.abandoned,
    )


def _rewind(seq: int | None, found: Preview) -> Rewind:
    groups = [[remark] for remark in previews.ignored_remarks(found.plan)]
    groups += [list(previews.ref_remarks(ref)) for ref in found.moved_refs]
    groups += [[remark] for remark in previews.branch_remarks(found)]
    notes = (" ".join(r.text.strip() for r in group).replace("\n", " ") for group in groups)
    paths = previews.plan_paths(found.plan)
    return Rewind(seq=seq, target=found.target.seq, paths=tuple(paths), notes=tuple(notes))

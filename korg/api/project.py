"""A folder and its history."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from korg.api.session import Session, checked
from korg.api.values import Change, Event, Rewind, Verification
from korg.errors import KorgError, Refusal
from korg.history import previews, projects
from korg.history.entries import Entry
from korg.history.ingest import Name, check_call
from korg.history.interrupted import interrupted_restore
from korg.history.listing import Query, list_entries
from korg.history.recorder import new_session, recording
from korg.history.rewind import (
    Preview,
    Target,
    preview,
    redo_target,
    rewind,
    snapshot_settings,
    target_after,
    target_before,
)
from korg.history.verification import verify_project
from korg.ledger.events import PROMPT
from korg.ledger.ledger import Ledger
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

    def rewind(self, seq: int, *, before: bool = False, dry_run: bool = False) -> Rewind:
        """Restore the folder as it was just after event `seq`, or just `before` it."""
        aim = target_before if before else target_after
        return self._go(lambda ledger: aim(ledger, checked("seq", seq, int)), dry_run)

    def redo(self, *, dry_run: bool = False) -> Rewind:
        """Take the last rewind back."""
        return self._go(redo_target, dry_run)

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

    def _go(self, aim: Callable[[Ledger], Target], dry_run: bool) -> Rewind:
        project = self._project
        settings, _ = snapshot_settings(project)
        with (
            recording(project, settings, new_session("rewind"), recorded_by=_DOOR) as recorder,
            project.lock.held(),
        ):
            if intent := interrupted_restore(project):
                raise Refusal(
                    f"The restore that began at event {intent.seq} was interrupted.",
                    "`korg rewind --continue` finishes it; `korg rewind --abort` undoes it.",
                )
            if dry_run:
                return _rewind(None, preview(recorder, aim(self._ledger)))
            event, done = rewind(recorder, aim(self._ledger), by=_DOOR)
            return _rewind(event.seq, done)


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

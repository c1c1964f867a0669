"""A folder and its history."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from types import EllipsisType
from typing import Self

from korg.api.session import Session, checked
from korg.api.values import Change, Event, Prompt, Rewind, Verification
from korg.errors import KorgError
from korg.history.events import Actor, AgentToolCall
from korg.history.project import Project as StoredProject
from korg.history.project import open_project as open_stored
from korg.history.proof import verify_project
from korg.history.read import Entry, Query, find_session, list_entries
from korg.history.record import Name, check_call, new_session, recording
from korg.history.restore import Rewind as WholeRewind
from korg.history.restore import (
    TitledOperation,
    Undo,
    apply,
    create_checkpoint,
    next_redo,
    preview,
    seq_named,
    session_of,
    target_named,
    undo_at,
    undo_latest,
)
from korg.history.sessions import PromptSummary, list_prompts
from korg.ledger.events import PROMPT
from korg.settings import load_settings


def open_project(folder: str | os.PathLike[str] | None = None) -> "Project":
    """The project in `folder`, or else the one that a korg command would find from here."""
    return Project(open_stored(None if folder is None else Path(folder)))


class Project:
    """Get one from `open_project`. Safe from many threads, and beside other processes."""

    def __init__(self, project: StoredProject, by: Actor = Actor.API) -> None:
        self._project, self._by = project, by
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
        with recording(self._project, settings, name, self._by) as recorder:
            session = Session(recorder, agent)
            try:
                yield session
                recorder.end(agent)
            finally:
                session._ended = True

    def events(self, *, session: str | None = None, abandoned: bool = False) -> Iterator[Event]:
        """The live timeline, oldest first. `abandoned` adds what rewinds took off it."""
        query = Query(self._session_named(session), abandoned=abandoned)
        yield from map(_event, list_entries(self._project, query))
        if damage := self._ledger.damage():
            raise KorgError(f"The ledger is damaged: {damage}.", "Run `korg verify`.")

    def prompts(self, *, session: str | None = None, limit: int | None = None) -> list[Prompt]:
        """The latest `limit` prompts or all, oldest first, with those that were taken back."""
        if limit is not None and checked("limit", limit, int) < 1:
            raise KorgError("The limit must be at least 1.")
        return list(map(_prompt, list_prompts(self._project, self._session_named(session), limit)))

    def _session_named(self, word: str | None) -> str | None:
        """A word that names no session stays as it is, and so matches nothing."""
        return word and (find_session(word, self._project.ledger.sessions()) or word)

    def rewind(self, seq: int | str, *, before: bool = False, dry_run: bool = False) -> Rewind:
        """Restore the folder as it was just after event `seq`, or just `before` it."""
        target = target_named(self._project, _word(seq), before=before)
        return self._restore(WholeRewind(target), dry_run)

    def undo(self, seq: int | str | EllipsisType = ..., *, dry_run: bool = False) -> Rewind:
        """Reverse a prompt or a step, and leave later work alone. A conflict is a `Refusal`.

        Without `seq`, it is the latest prompt that changed files and still stands.
        """
        # None is no default: it is the `seq` of a dry run, and must not undo something else.
        if seq is ...:
            return undo_latest(
                self._project, lambda _, undo: self._restore(undo, dry_run), only_here=True
            )
        _, undo = undo_at(self._project, seq_named(self._project, _word(seq)), only_here=True)
        return self._restore(undo, dry_run)

    def redo(self, *, dry_run: bool = False) -> Rewind:
        """Take the last rewind or undo back, and leave later work alone, as `undo` does."""
        return self._restore(next_redo(self._project), dry_run)

    def checkpoint(self, name: str) -> int:
        """Name the present, and return the seq that the name stands for."""
        with session_of(self._project, "checkpoint", self._by) as recorder:
            return create_checkpoint(recorder, checked("name", name, str)).target_seq_id

    def verify(self) -> Verification:
        """Check every hash, link and signature of the ledger, and its signed head."""
        verdict = verify_project(self._project)
        return Verification(
            valid=verdict.valid,
            event_count=verdict.event_count,
            tip=verdict.tip,
            errors=tuple(verdict.errors),
            notes=tuple(filter(None, [*verdict.notes, verdict.hint])),
        )

    def close(self) -> None:
        with self._ledger.lock.held():
            self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _restore(self, operation: TitledOperation, dry_run: bool) -> Rewind:
        with session_of(self._project, operation.session_kind, self._by) as recorder:
            if dry_run:
                event, done = None, preview(recorder, operation)
            else:
                unasked = None
                if isinstance(operation, Undo) and operation.prompt:
                    unasked = operation.require_unshared
                event, done = apply(recorder, operation, self._by, last_check=unasked)
        return Rewind(
            seq=event.seq if event else None,
            target=done.target or operation.title(self._project).seq,
            paths=tuple(done.plan.paths),
            unrestored=done.unrestored,
            running=tuple(done.running),
            notes=tuple(note.sentence for note in (*done.warnings(), *done.notes())),
        )


def _word(seq: int | str) -> str:
    return seq if isinstance(seq, str) else str(checked("seq", seq, int))


def _prompt(summary: PromptSummary) -> Prompt:
    values = {field.name: getattr(summary, field.name) for field in fields(Prompt)}
    values["paths"] = tuple(summary.paths)
    return Prompt(**values)


def _event(entry: Entry) -> Event:
    event, call = entry.event, entry.call
    return Event(
        seq=event.seq,
        type=event.type,
        timestamp=event.timestamp or "",
        session=event.session,
        parent=entry.parent,
        agent=entry.agent,
        tool=entry.tool,
        args=call.args if call else None,
        result=call.result if isinstance(call, AgentToolCall) else None,
        success=None if entry.unclosed in ("running", "rewound") else not entry.failed,
        changes=tuple(Change(path=c.path, status=c.status) for c in entry.all_changes),
        lost=entry.lost,
        abandoned=entry.abandoned,
    )

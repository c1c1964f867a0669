"""Tells which projects are forks, and of which parent. It reads ledgers, and no snapshots."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from korg.errors import KorgError, Refusal
from korg.history.events import EventReference, ForkDiscarded, Forked, LedgerRewind
from korg.history.project.moves import follow_move
from korg.history.project.projects import Project, project_at, store_paths
from korg.ledger.events import Event
from korg.spelling import real_path

ForkState = Literal["open", "discarded", "missing"]


class Origin(Struct, frozen=True):
    """The parent's event that a fork began at."""

    ledger_id: str
    seq: int
    entry_hash: str
    # The tree that the fork's work is measured against.
    base: str


def reference(project: Project, event: Event) -> EventReference:
    """How one history names an event of another."""
    return EventReference(project.ledger.id, event.seq, event.hash)


def fork_origin(project: Project) -> Origin | None:
    """Where the project was forked from, or None if it is not a fork."""
    if not (forked := Forked.last(project.ledger, through=2)):
        return None
    return Origin(forked.parent.ledger_id, forked.parent.seq, forked.parent.entry_hash, forked.base)


def base_of(fork: Project) -> str:
    origin = fork_origin(fork)
    assert origin, f"{fork.name} is not a fork"
    return origin.base


def project_with_ledger(ledger_id: str, home: Path | None = None) -> Project | None:
    found = [project for project in _readable(home) if project.ledger.id == ledger_id]
    return max(found, key=lambda project: project.attached, default=None)


def parent_of(project: Project) -> Project | None:
    """The folder that this project was forked from, if its history is on this machine."""
    origin = fork_origin(project)
    if not (origin and (parent := project_with_ledger(origin.ledger_id, project.home))):
        return None
    source = parent.ledger.last(through=origin.seq)
    return parent.folder_of(source) if source else parent


def forks_of(project: Project) -> list[tuple[Project, Origin]]:
    """The forks made from this project, oldest first and with the discarded ones."""
    origins = ((other, fork_origin(other)) for other in _readable(project.home) if not other.pulled)
    found = [(fork, at) for fork, at in origins if at and at.ledger_id == project.ledger.id]
    return sorted(found, key=lambda pair: str(pair[0].ledger.event(1).timestamp))


def fork_state(fork: Project) -> ForkState:
    """Whether the fork can be worked on. A discarded one opens again only through a rewind."""
    discarded = _discard(fork)
    if discarded and not any(fork.ledger.find(type=LedgerRewind.TYPE, after=discarded.seq)):
        return "discarded"
    return "open" if fork.attached and fork.root.is_dir() else "missing"


def open_fork(folder: Path) -> Project:
    """The fork whose own folder is `folder`. Raises unless it is there to work on."""
    follow_move(root := real_path(folder))
    fork = project_at(root)
    if fork is None or fork.pulled or fork_origin(fork) is None:
        raise KorgError(f"{folder} is not a fork.", "`korg fork --list` shows this project's.")
    if (state := fork_state(fork)) != "open":
        last = _discard(fork) if state == "discarded" else fork.ledger.last()
        raise Refusal(
            f"The fork {fork.root} {'was discarded' if state == 'discarded' else 'is gone'}.",
            f"`korg rewind --seq {last and last.seq} --repo DIR` brings its files back.",
        )
    return fork


def _discard(fork: Project) -> Event | None:
    """The event that discarded this fork. Its ledger also has those of forks made from it."""
    discards = ForkDiscarded.find(fork.ledger, newest_first=True)
    return next((each.event for each in discards if each.fork == fork.ledger.id), None)


def _readable(home: Path | None) -> Iterator[Project]:
    for path in store_paths(home):
        # One damaged store must not stop the others; `korg projects` shows it.
        with suppress(KorgError, FileNotFoundError), Project(path) as project:
            if project.ledger.extent()[0] and project.ledger.id:
                yield project

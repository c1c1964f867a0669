"""What each kind of restore must provide, so that one flow can preview and apply them all."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

from korg.history.events import Actor, Closing
from korg.history.project import Project
from korg.history.read import describe, entry_of
from korg.history.record import Recorder
from korg.history.restore.previews import Preview
from korg.ledger.events import Event
from korg.workspace.restore import RestorePlan, plan_restore
from korg.workspace.scan import Folder
from korg.workspace.trees import Snapshot, View


@dataclass(frozen=True)
class Present:
    """The folder to restore, which is the recorder's, and its snapshot as it is now."""

    recorder: Recorder
    snapshot: Snapshot
    # The time at which each of some open steps stopped, as the operation gives it.
    ended: Mapping[int, float] = field(default_factory=dict)
    # The mark of a pending check that found writes: they count as made before that seq.
    as_of: int | None = None

    @property
    def project(self) -> Project:
        return self.recorder.project

    @property
    def folder(self) -> Folder:
        return self.recorder.folder

    def plan(self, target: Snapshot, *, partly: bool = False) -> RestorePlan:
        return plan_restore(self.folder, self.snapshot, target, partly=partly)

    def views(self, *snapshots: Snapshot) -> list[View]:
        rules = self.folder.surroundings().rules
        return [View(self.folder.store, snapshot, rules) for snapshot in snapshots]


@dataclass(frozen=True)
class Undoable:
    """What happened to the folder from the event `first` to the event `last`."""

    first: int
    last: int
    before: Snapshot
    after: Snapshot
    # What a restore set out to write.
    intended: Snapshot | None = None


class Operation(Protocol):
    """One kind of restore. The flow calls it with the project's lock held."""

    # Whether it may run on a folder that an interrupted restore left half done.
    after_interruption: ClassVar[bool] = False
    # The time at which each of some open steps stopped, for a dry run, which may not close them.
    ended: Mapping[int, float] = {}

    def plan(self, present: Present) -> Preview:
        """Works out what would change, or raises. It records no event and changes no file."""

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        """The event to record once the files are in place, still without its outcome."""

    def other_lock(self) -> AbstractContextManager[None]:
        """A lock that must be taken before the project's."""
        return nullcontext()


class Title(NamedTuple):
    """The line above a preview, and the seq of the event that it names."""

    text: str
    seq: int


class TitledOperation(Operation, Protocol):
    """An operation that front ends show as a title and a list of paths."""

    # What the name of its session starts with.
    session_kind: ClassVar[str] = "rewind"

    def title(self, project: Project) -> Title: ...


def title_of(project: Project, words: str, event: Event) -> Title:
    """Such as "Undo 12: Edit app.py"."""
    return Title(f"{words} {event.seq}: {describe(entry_of(project, event))}", event.seq)

"""Previews and outcomes of rewinds, undos, checkpoints and forks."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RewindPath:
    """One path that a restore would change."""

    path: str
    # `bring back`, `revert`, `delete`, `restore` or `adjust`.
    verb: str
    # Who changed it since; "no agent" is an edit outside any step.
    authors: list[str]
    flag: str
    # The flag tells of work that the user may not expect to lose.
    warning: bool


@dataclass(frozen=True)
class RewindPreview:
    """What a rewind, redo or undo would do."""

    # The event that was named, and the last that stays on the live timeline. An undo
    # abandons nothing, and has its first step for both.
    seq: int
    target: int
    title: str
    paths: list[RewindPath]
    more: int
    notes: list[str]
    # Pass it on, and the rewind is refused if it would no longer do just this.
    fingerprint: str
    # An undo or redo that has any will be refused. Then `paths` is empty, and `more` counts these.
    conflicts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rewound:
    """What a rewind, redo or undo did."""

    # The rewind's or undo's own event.
    seq: int
    target: int
    restored: int


@dataclass(frozen=True)
class CheckpointInfo:
    name: str
    # The event that it names, and what happened there.
    seq: int
    title: str
    # When it was made.
    time: str


@dataclass(frozen=True)
class ForkInfo:
    """A fork that was made, and the event that it began at."""

    seq: int
    # The absolute path.
    folder: str

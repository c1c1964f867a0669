"""The history as a board shows it: rows and what is behind them, the chain, and restores."""

from typing import Literal

from msgspec import Struct

from korg.history.sessions import Status


class Filter(Struct, frozen=True):
    session: str | None = None
    # Sought in descriptions, arguments and results, whatever its case.
    text: str = ""
    failed: bool = False
    # Only the steps that changed a file.
    changes: bool = False
    # Also the events that a rewind abandoned.
    abandoned: bool = False


class PathStatus(Struct, frozen=True):
    path: str
    # `added`, `modified` or `deleted`; empty for a file that the step left alone.
    status: str = ""


class Row(Struct, frozen=True):
    """A step that closes gives way to a row with the close's seq, whose `started` names it."""

    seq: int
    # The row that caused this one. It may lie before the page, or be filtered out.
    parent: int | None
    # The causal tree's prefix, such as "│ ├ ".
    lines: str
    # ISO 8601, in UTC.
    time: str
    session: str
    agent: str
    persona: str
    type: str
    tool: str
    action: str
    detail: str
    # What went wrong, or "running".
    trouble: str
    failed: bool
    # The first few of `changed`.
    changes: list[PathStatus]
    abandoned: bool
    speculative: bool
    changed: int = 0
    started: int | None = None
    # Tells apart the workers of one persona. Empty outside a run.
    worker: str = ""
    # The names of the checkpoints at this event.
    checkpoints: list[str] = []
    # Words that name what the step destroyed that cannot come back.
    lost: str = ""
    # The names of the private files among `changed`, of which there is no diff.
    private: str = ""
    # Words that name the worktree and git branch, in a project that has several.
    place: str = ""
    # The same in short.
    place_label: str = ""
    # An undo has taken its changes back.
    undone: bool = False
    # It changed the project's folder, and that still stands.
    undoable: bool = False
    # The files as they were before it are stored, which is not so for an imported step.
    rewindable: bool = False


class Page(Struct, frozen=True):
    """Oldest first, but with each effect under its cause, so the seqs need not ascend."""

    rows: list[Row] = []
    # The `before` of the next page, or None at the start. A search that ran out of time gives
    # a short page, even an empty one, and this says where to go on.
    older: int | None = None


class SessionInfo(Struct, frozen=True):
    session: str
    seq: int
    title: str
    time: str
    status: Status


class Chain(Struct, frozen=True):
    state: Literal["verifying", "valid", "invalid", "empty"]
    checked: int = 0
    total: int = 0
    problems: list[str] = []
    # Public keys, in the order in which they signed.
    signers: list[str] = []


# A kind and its text. The kind is `comment`, `keyword`, `string`, `number`, `name` or empty.
Piece = tuple[str, str]


class FilePatch(Struct, frozen=True):
    path: str
    status: str
    added: int
    removed: int
    binary: bool
    # The hunks of a unified diff, from the first "@@".
    text: str
    truncated: bool = False
    # The first lines of `text`, each without its first character. Empty for an unknown language.
    highlighted: list[list[Piece]] = []
    # An ignored file, such as `.env`. It is named, and has no text and no line counts.
    private: bool = False


class Diff(Struct, frozen=True):
    a: int
    # None is the folder now.
    b: int | None
    patches: list[FilePatch]
    # Changed files beyond `patches`.
    more: int = 0


class Detail(Struct, frozen=True):
    row: Row
    # Like YAML. For an event that is no call, `args` has its fields.
    args: str
    result: str
    redacted: list[str]
    hash: str
    duration_ms: int | None
    patches: list[FilePatch]
    more: int = 0
    # Why the patches cannot be shown, if that is so.
    note: str = ""


class Files(Struct, frozen=True):
    """By path. If there are too many, those that the step changed are kept."""

    seq: int
    paths: list[PathStatus]
    more: int = 0
    # They are a worktree's, and not the project's folder.
    speculative: bool = False


class FileText(Struct, frozen=True):
    seq: int
    path: str
    text: str
    size: int
    binary: bool = False
    truncated: bool = False


class BlameLine(Struct, frozen=True):
    line: int
    text: str
    # The event that wrote it, or None if this ledger has none.
    seq: int | None
    # The agent or, without `by_agent`, a word for why there is none.
    who: str
    by_agent: bool
    # The prompt, or what is known instead.
    why: str


class Blame(Struct, frozen=True):
    seq: int
    path: str
    lines: list[BlameLine]
    more: int = 0


class RewindPath(Struct, frozen=True):
    """One path that a restore would change."""

    path: str
    # `bring back`, `revert`, `delete`, `restore` or `adjust`.
    verb: str
    # Who changed it since; "no agent" is an edit outside any step.
    authors: list[str]
    flag: str
    # The flag tells of work that the user may not expect to lose.
    warning: bool


class RewindPreview(Struct, frozen=True):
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
    conflicts: list[str] = []

    # What it cannot restore, and the steps that are running. These are shown first.
    warnings: list[str] = []


class Rewound(Struct, frozen=True):
    """What a rewind, redo or undo did."""

    # The rewind's or undo's own event.
    seq: int
    target: int
    restored: int
    # What it could not restore, and the steps that were running. It is whole only without any.
    warnings: list[str] = []
    # For each conversation whose latest prompts it took back, a sentence and a shell command.
    reopen: list[tuple[str, str]] = []


class CheckpointInfo(Struct, frozen=True):
    name: str
    # The event that it names, and what happened there.
    seq: int
    title: str
    # When it was made.
    time: str


class ForkInfo(Struct, frozen=True):
    """A fork that was made, and the event that it began at."""

    seq: int
    # The absolute path.
    folder: str
    # Names the files that it lacks, because their versions were forgotten.
    warning: str = ""

"""What a board hands out: plain values, ready for `asdict`, whose text is already printable."""

from dataclasses import dataclass, field
from typing import Literal

# `idle` is a session that recorded no end and has no live process, or no session at all.
Status = Literal["idle", "running", "waiting", "succeeded", "failed", "interrupted", "aborted"]
PersonaState = Literal["idle", "working", "waiting", "done", "failed", "interrupted"]
PackageState = Literal["pending", "working", "done", "failed", "interrupted"]
# `none` is no data.
GateState = Literal["none", "ok", "waiting", "warning", "blocked"]
# A kind and its text. The kind is `comment`, `keyword`, `string`, `number`, `name` or empty.
Piece = tuple[str, str]


@dataclass(frozen=True)
class Filter:
    session: str | None = None
    # Sought in descriptions, arguments and results, whatever its case.
    text: str = ""
    failed: bool = False
    # Only the steps that changed a file.
    changes: bool = False
    # Also the events that a rewind abandoned.
    abandoned: bool = False


@dataclass(frozen=True)
class PathStatus:
    path: str
    # `added`, `modified` or `deleted`; empty for a file that the step left alone.
    status: str = ""


@dataclass(frozen=True)
class Row:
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
    checkpoints: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    """Oldest first, but with each effect under its cause, so the seqs need not ascend."""

    rows: list[Row] = field(default_factory=list)
    # The `before` of the next page, or None at the start. A search that ran out of time gives
    # a short page, even an empty one, and this says where to go on.
    older: int | None = None


@dataclass(frozen=True)
class SessionInfo:
    session: str
    seq: int
    title: str
    time: str
    status: Status


@dataclass(frozen=True)
class Persona:
    name: str
    state: PersonaState = "idle"
    doing: str = ""
    steps: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Worker:
    """One of a run's workers or, in any other session, an agent, which has no persona."""

    name: str
    persona: str
    job: str
    seq: int
    state: PersonaState
    doing: str
    steps: int
    tokens: int


@dataclass(frozen=True)
class Package:
    id: str
    task: str
    files: list[str]
    after: list[str]
    check: str
    state: PackageState


@dataclass(frozen=True)
class Criterion:
    text: str
    command: str
    # By the best candidate; None where nothing was measured.
    met: bool | None


@dataclass(frozen=True)
class Contract:
    seq: int
    round: int
    # `proposed`, `sent_back`, `agreed`, `as_given` or `amended`.
    state: str
    feedback: str
    packages: list[Package]
    criteria: list[Criterion]


@dataclass(frozen=True)
class Opinion:
    """What a model thinks of a candidate. It is no measurement, and must be labelled so."""

    # From 0 to 10.
    score: int
    text: str


@dataclass(frozen=True)
class Candidate:
    seq: int
    name: str
    # `passed`, `failed` or `unavailable`.
    check: str
    files_changed: int
    lines_added: int
    lines_removed: int
    best: bool
    opinion: Opinion | None = None


@dataclass(frozen=True)
class Question:
    seq: int
    # `plan`, `command` or `landing`.
    subject: str
    # The question itself, such as "Run this plan?".
    text: str
    # Why a command is held, or what a landing's check showed and the run warns of.
    note: str
    # What to ask for with `amend`. Empty if this question cannot be amended.
    amend: str
    plan: Contract | None = None
    command: str = ""
    # `Board.detail` of it has the patches that would land.
    candidate: int | None = None


@dataclass(frozen=True)
class Gate:
    # `policy`, `approvals`, `evaluator` or `drift`.
    name: str
    state: GateState = "none"
    text: str = "no data"
    # The event that tells most about it.
    seq: int | None = None


@dataclass(frozen=True)
class Point:
    seq: int
    value: float


@dataclass(frozen=True)
class Series:
    """The latest points, oldest first. Without data there are none."""

    points: list[Point] = field(default_factory=list)
    # For drift: how the latest point was measured, and the value above which it is flagged.
    measure: str = ""
    threshold: float | None = None


@dataclass(frozen=True)
class Swarm:
    session: str | None = None
    task: str = ""
    # `campaign` or `run-once`; empty if the session is not one of korg's runs.
    kind: str = ""
    mode: str = ""
    status: Status = "idle"
    # How it ended.
    summary: str = ""
    # All five for a run, and none for any other session.
    personas: list[Persona] = field(default_factory=list)
    workers: list[Worker] = field(default_factory=list)
    contract: Contract | None = None
    candidates: list[Candidate] = field(default_factory=list)
    pending: list[Question] = field(default_factory=list)
    gates: list[Gate] = field(default_factory=list)
    confined: bool | None = None
    denials: int = 0
    tokens: int = 0
    steps: int = 0
    retries: int = 0
    failures: int = 0
    tokens_per_second: Series = Series()
    # The share of the contract's packages that are built, from 0 to 1.
    progress: Series = Series()
    # One minus the similarity to the goal, from 0 to 1.
    drift: Series = Series()
    # The session's first event, and the last that is counted here.
    seq: int = 0
    last_seq: int = 0
    # A long session is counted over several calls. Ask again while this holds.
    loading: bool = False


@dataclass(frozen=True)
class Chain:
    state: Literal["verifying", "valid", "invalid", "empty"]
    checked: int = 0
    total: int = 0
    problems: list[str] = field(default_factory=list)
    # Public keys, in the order in which they signed.
    signers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FilePatch:
    path: str
    status: str
    added: int
    removed: int
    binary: bool
    # The hunks of a unified diff, from the first "@@".
    text: str
    truncated: bool = False
    # The first lines of `text`, each without its first character. Empty for an unknown language.
    highlighted: list[list[Piece]] = field(default_factory=list)


@dataclass(frozen=True)
class Diff:
    a: int
    # None is the folder now.
    b: int | None
    patches: list[FilePatch]
    # Changed files beyond `patches`.
    more: int = 0


@dataclass(frozen=True)
class Detail:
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


@dataclass(frozen=True)
class Files:
    """By path. If there are too many, those that the step changed are kept."""

    seq: int
    paths: list[PathStatus]
    more: int = 0
    # They are a worktree's, and not the project's folder.
    speculative: bool = False


@dataclass(frozen=True)
class FileText:
    seq: int
    path: str
    text: str
    size: int
    binary: bool = False
    truncated: bool = False


@dataclass(frozen=True)
class RewindPath:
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
    # The event that was named, and the last that stays on the live timeline. An undo
    # abandons nothing, and has the named one for both.
    seq: int
    target: int
    title: str
    paths: list[RewindPath]
    more: int
    notes: list[str]
    # Pass it on, and the rewind is refused if it would no longer do just this.
    fingerprint: str
    # An undo that has any will be refused. Then `paths` is empty, and `more` counts these.
    conflicts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rewound:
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
class Forked:
    seq: int
    # The absolute path.
    folder: str


@dataclass(frozen=True)
class BlameLine:
    line: int
    text: str
    # The event that wrote it, or None if this ledger has none.
    seq: int | None
    # The agent or, without `by_agent`, a word for why there is none.
    who: str
    by_agent: bool
    # The prompt, or what is known instead.
    why: str


@dataclass(frozen=True)
class Blame:
    seq: int
    path: str
    lines: list[BlameLine]
    more: int = 0


@dataclass(frozen=True)
class LeaseInfo:
    name: str
    session: str
    # Seconds since the epoch.
    expires: float


@dataclass(frozen=True)
class Capabilities:
    # The mode of the running campaign, else that of the next one.
    mode: str
    modes: list[str]
    states: dict[str, bool]
    leases: list[LeaseInfo]

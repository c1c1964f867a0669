"""A run as a board shows it: who works, on what plan, and what waits for an answer."""

from dataclasses import dataclass, field
from typing import Literal

from korg.history.sessions import Status

PersonaState = Literal["idle", "working", "waiting", "done", "failed", "interrupted"]
PackageState = Literal["pending", "working", "done", "failed", "interrupted"]
# `none` is no data.
GateState = Literal["none", "ok", "waiting", "warning", "blocked"]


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
    model_calls: int = 0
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

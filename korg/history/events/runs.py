"""The events of a run: its workers, plans, candidates, questions and leases."""

from typing import Any, Literal

from msgspec import UNSET, UnsetType, field

from korg.history.events.actors import Actor
from korg.history.events.fields import Body, Fields, Seq
from korg.history.events.tools import RunnerReport
from korg.ledger.events import Event
from korg.workspace.trees import Change, Snapshot

Choice = Literal["approve", "reject", "amend"]


class RunLimits(Fields, frozen=True):
    """What a run may spend."""

    steps: int
    tokens: int
    milliseconds: int
    # Millionths of a US dollar, if a limit was asked for.
    microdollars: int | None = None


class PersonaModel(Fields, frozen=True):
    """The model that a persona uses."""

    provider: str | None
    model: str | None


class PlannedPackage(Fields, frozen=True):
    """One piece of work in a plan."""

    id: str
    task: str
    files: list[str]
    # The ids of the packages whose work it needs.
    after: list[str]
    check: str | None


class PlannedCriterion(Fields, frozen=True):
    """Something that a plan's result must meet."""

    text: str
    command: str | None
    # Only in a candidate. None means that it was not measured.
    met: bool | UnsetType | None = UNSET


class ProposedPlan(Fields, frozen=True):
    """A plan that the user is asked about."""

    packages: list[PlannedPackage]
    criteria: list[PlannedCriterion]
    approaches: list[str]


class WorkerJob(Fields, frozen=True):
    """The parts of a worker's job that views show. `like` and `convert` keep all of it."""

    type: str
    package: PlannedPackage | None = None
    approach: str | None = None
    # This is rival number `rival`, from 0, of `rivals`.
    rival: int | None = None
    rivals: int | None = None


class WorkerStop(Fields, frozen=True):
    """Why a worker ended. `detail` is korg's sentence, and `claim` the model's last words."""

    reason: str
    detail: str
    claim: str
    hint: str | None
    findings: dict[str, Any]


class ModelOpinion(Fields, frozen=True):
    """What a model thinks of a candidate, with a score from 0 to 10."""

    score: int
    text: str


class RunStarted(Body, frozen=True):
    """A leader took up a run, at its start or at a resume."""

    # The tree that the run starts from.
    base: str
    check: str | None
    confined: bool
    attended: bool
    limits: RunLimits
    personas: dict[str, PersonaModel]
    # In a follow-up: `base` with the earlier work that has not landed, and what that leaves out.
    carried: str | None = None
    warnings: list[str] | None = None
    # The budget flags, with 0 for each that was not given. A follow-up keeps them.
    budget_flags: RunLimits | None = None
    # `Confinement.as_json`, which `confinement_of` reads.
    sandbox: dict[str, Any] | None = None

    @property
    def has_model(self) -> bool:
        """Whether any persona is a model or an outside agent."""
        return any(each.provider != "deterministic" for each in self.personas.values())

    @property
    def takes_remarks(self) -> bool:
        """Whether the builder is a model or an agent. The repair search cannot read a remark."""
        builder = self.personas.get("benjamin")
        return builder is not None and builder.provider != "deterministic"


class ModeSwitched(Body, frozen=True):
    """A run entered its mode, or somebody chose the default of later campaigns."""

    mode: str
    previous: str | None
    capabilities: list[str]
    # UNSET when a run enters its mode.
    by: Actor | UnsetType


class ContextGathered(Body, frozen=True):
    """The mode added this text to the prompts."""

    kind: str
    text: str | None = None


class WorkerStarted(Body, frozen=True):
    """A worker got its job, and perhaps a worktree with the snapshot `after`."""

    job: WorkerJob
    check: str | None
    has_model: bool
    client: str | None = None
    after: Snapshot | None = None


class WorkerPlaced(Body, frozen=True):
    """A worker runs on a cluster. All fields are its own account."""

    address: str
    confined: bool
    skew_ms: int
    sandbox: dict[str, Any] | None = None


class WorkerFinished(Body, frozen=True):
    """A worker ended."""

    stop: WorkerStop


class CacheWarmed(Body, frozen=True):
    """All workers start from the builds of the tools in `cached`."""

    cached: list[str]
    size_bytes: int = field(name="bytes")


class Contract(Body, frozen=True):
    """A plan was `agreed`, `sent_back` or `amended`, or stands `as_given`."""

    round: int
    state: str
    feedback: str
    packages: list[PlannedPackage]
    criteria: list[PlannedCriterion]
    approaches: list[str]
    draft: int | None = None


class Candidate(Body, frozen=True):
    """A change between two git trees that can be landed. The optional fields are a campaign's."""

    base: str
    tree: str
    changes: list[Change]
    check: str
    name: str | None = None
    approach: str | None = None
    check_with_own_tests: str | None = None
    tests_changed: list[str] | None = None
    # A sentence on how the check became weaker.
    weakened: str | UnsetType | None = UNSET
    unfinished: bool | None = None
    # The paths where packages still conflict.
    unresolved: list[str] | None = None
    criteria: list[PlannedCriterion] | None = None
    files_changed: int | None = None
    lines_added: int | None = None
    lines_removed: int | None = None
    model_opinion: ModelOpinion | UnsetType | None = UNSET
    # Of the check. It is left out of the fingerprint, so that earlier runs resume.
    test_report: RunnerReport | None = None


class Arena(Body, frozen=True):
    """The seqs of all candidates so far, the best first."""

    round: int
    ranking: list[int]


class DriftScored(Body, frozen=True):
    """A worker's `plan` or `diff` was compared with the goal. Scores are in thousandths."""

    subject: str
    worker: str = field(name="of")
    # What was scored: a plan's text, or a diff's tree.
    text: str | None = None
    tree: str | None = None
    # The rest is optional because a resume looks the event up before it computes a score.
    measure: str | None = None
    similarity: int | None = None
    threshold: int | None = None
    flagged: bool | None = None
    blocked: bool | None = None
    # The package or path least like the goal. None if nothing could be scored.
    furthest: str | UnsetType | None = UNSET
    # Why a better measure was not used.
    reason: str | None = None


class ApprovalRequested(Body, frozen=True):
    """A run waits for a decision on a `plan`, a `command` or a `landing`."""

    subject: str
    # The fingerprint of the subject and the fields below.
    question: str = ""
    # About a plan.
    round: int | None = None
    contract: ProposedPlan | None = None
    # About a command.
    command: str | None = None
    reason: str | None = None
    worker: str | None = None
    held_at: int | None = None
    # About a landing.
    candidate: int | None = None
    caveat: str | UnsetType | None = UNSET
    warnings: list[str] | None = None
    # The builder's last words, and what the checks showed. Neither is in the fingerprint.
    summary: str | None = None
    check: list[str] | None = None


class DecisionMade(Body, frozen=True):
    """Somebody chose to `approve`, `reject` or `amend` a request."""

    request: Seq
    choice: Choice
    text: str
    by: Actor


class RemarkMade(Body, frozen=True):
    """Somebody said something to the builder of a run that is under way."""

    text: str
    by: Actor


class RemarksPassed(Body, frozen=True):
    """The remarks made so far were passed to the worker in its tags, or to a new round."""

    text: str
    # The round whose work was sent back.
    round: int | None = None


class AbortRequested(Body, frozen=True):
    """Somebody asked the run's leader to stop."""

    by: Actor


class LeaseAcquired(Body, frozen=True):
    """A run took the lease with this id."""

    id: str
    owner_id: str
    duration_secs: int


class LeaseReleased(Body, frozen=True):
    """A run gave a lease back."""

    id: str
    owner_id: str


class BudgetExhausted(Body, frozen=True):
    """A call was refused for lack of budget."""

    reason: str


class BreakerTripped(Body, frozen=True):
    """A run was stopped because it was going in circles."""

    round: int
    reason: str


class EffectRetrying(Body, frozen=True):
    """The work of the event with the seq `effect_id` is tried again."""

    # The worker's name, or `leader`.
    step_target: str
    effect_id: int
    retry_count: int
    reason: str
    plan_id: str = "00000000-0000-0000-0000-000000000000"


class EffectHealed(Body, frozen=True):
    """A stale worktree or lease was cleared."""

    reason: str


def lacks_the_change(event: Event) -> bool:
    """Whether its worker runs the check without a candidate's change, for comparison.

    Among the other checks, its result would read as the candidate's.
    """
    return (event.tag("worker") or "").endswith(("-unchanged", "-new-tests"))

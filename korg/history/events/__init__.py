# mypy: implicit-reexport
# ruff: noqa: F401
"""A typed body for each type of event. docs/formats.md describes what is stored."""

from korg.history.events.actors import RESERVED_AGENTS, Actor
from korg.history.events.fields import Body, Fields, as_json, read_fields
from korg.history.events.reading import AnyEvent, Unknown, body_of
from korg.history.events.restores import (
    CheckpointCreated,
    CheckpointDeleted,
    ForkCreated,
    ForkDiscarded,
    Forked,
    LedgerRewind,
    PathsRestored,
    RestoreStarted,
    RestoreUndone,
    StepUndone,
)
from korg.history.events.runs import (
    AbortRequested,
    ApprovalRequested,
    Arena,
    BreakerTripped,
    BudgetExhausted,
    CacheWarmed,
    Candidate,
    Choice,
    ContextGathered,
    Contract,
    DecisionMade,
    DriftScored,
    EffectHealed,
    EffectRetrying,
    LeaseAcquired,
    LeaseReleased,
    ModelOpinion,
    ModeSwitched,
    PersonaModel,
    PlannedCriterion,
    PlannedPackage,
    ProposedPlan,
    RunLimits,
    RunStarted,
    WorkerFinished,
    WorkerJob,
    WorkerPlaced,
    WorkerStarted,
    WorkerStop,
)
from korg.history.events.steps import (
    AgentToolCall,
    BlobReference,
    Closing,
    FilesChanged,
    Gap,
    StepStarted,
    ToolCallBody,
)
from korg.history.events.storage import Forgotten, LedgerCreated, SignerChanged, SnapshotsDropped
from korg.history.events.tools import (
    CHECK,
    CLIENT,
    EXEC,
    LAND,
    SYNC_RESTORE,
    CheckResult,
    ClientArgs,
    EventReference,
    ExecArgs,
    InferenceArgs,
    InferenceResult,
    LandArgs,
    LandResult,
    PromptArgs,
    SessionResult,
    SyncRestoreArgs,
    ToolArgs,
    ToolResult,
    TreeArgs,
)
from korg.history.events.usage import Usage

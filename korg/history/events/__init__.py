"""A typed body for each type of event. docs/formats.md describes what is stored."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .actors import RESERVED_AGENTS, Actor
    from .fields import Body, Fields, read_fields
    from .reading import AnyEvent, Unknown, body_of
    from .restores import (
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
    from .runner_calls import report_of_check, runs_tests
    from .runner_output import CARGO, GO, NODE_FILE, reports_in, tallies
    from .runs import (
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
        RemarkMade,
        RemarksPassed,
        RunLimits,
        RunStarted,
        WorkerFinished,
        WorkerJob,
        WorkerPlaced,
        WorkerStarted,
        WorkerStop,
        lacks_the_change,
    )
    from .steps import (
        AgentToolCall,
        BlobReference,
        Closing,
        FilesChanged,
        Gap,
        Loss,
        NamedChange,
        StepStarted,
    )
    from .storage import Forgotten, LedgerCreated, SignerChanged, SnapshotsDropped
    from .tools import (
        CHECK,
        CLIENT,
        EXEC,
        IDLE,
        LAND,
        REPAIR_SEARCH,
        SYNC_RESTORE,
        CheckpointResult,
        CheckResult,
        ClientArgs,
        ClientResult,
        EditArgs,
        EventReference,
        ExecArgs,
        FileVersions,
        InferenceArgs,
        InferenceResult,
        LandArgs,
        LandResult,
        MergeResult,
        PromptArgs,
        ReadResult,
        RunnerReport,
        SessionResult,
        SyncRestoreArgs,
        ToolArgs,
        ToolResult,
        TreeArgs,
    )
    from .usage import Usage
else:
    __getattr__ = lazy_exports(__name__)

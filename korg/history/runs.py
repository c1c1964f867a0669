"""The events that korg's own runs add to the ledger. docs/formats.md has their fields."""

RUN_STARTED = "RunStarted"
WORKER_STARTED = "WorkerStarted"
WORKER_PLACED = "WorkerPlaced"
WORKER_FINISHED = "WorkerFinished"
CACHE_WARMED = "CacheWarmed"
CONTEXT_GATHERED = "ContextGathered"
CONTRACT = "Contract"
CANDIDATE = "Candidate"
ARENA = "Arena"
DRIFT_SCORED = "DriftScored"
BREAKER_TRIPPED = "BreakerTripped"
BUDGET_EXHAUSTED = "BudgetExhausted"

MODE_SWITCHED = "ModeSwitched"
LEASE_ACQUIRED = "LeaseAcquired"
LEASE_RELEASED = "LeaseReleased"

APPROVAL_REQUESTED = "ApprovalRequested"
DECISION_MADE = "DecisionMade"
ABORT_REQUESTED = "AbortRequested"

EFFECT_RETRYING = "EffectRetrying"
EFFECT_HEALED = "EffectHealed"

LAND = "land"

"""The events that korg's own runs add to the ledger. docs/ledger-format.md has their fields."""

WORKER_STARTED = "WorkerStarted"
WORKER_FINISHED = "WorkerFinished"
CANDIDATE = "Candidate"
EFFECT_RETRYING = "EffectRetrying"

LAND = "land"

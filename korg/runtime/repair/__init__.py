"""The `deterministic` provider searches for one small edit that makes the check pass."""

"""The `deterministic` provider: a search for one small edit that makes the check pass."""

"""`python -m benchmarks` measures korg beside its baselines. See docs/performance.md."""

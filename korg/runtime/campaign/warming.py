"""The first check of a campaign, which under `--speculative` also warms the shared build cache."""

from korg.history.control.modes import Capability
from korg.history.runs import CACHE_WARMED
from korg.runtime.commands.shared_cache import cache_sizes
from korg.runtime.leader.dispatcher import Dispatcher
from korg.runtime.leader.measuring import measure
from korg.runtime.leader.tape import Use


def measure_baseline(crew: Dispatcher) -> Use:
    """A worker fills the cache only if there is none yet, so no other can write to it."""
    leader = crew.leader
    if Capability.SHARED_CACHE not in leader.mode.capabilities:
        return measure(crew, "baseline", leader.base)
    crew.cache = cache = crew.site.path / "cache"
    baseline = measure(crew, "baseline", leader.base)
    earlier = leader.ledger.last(type=CACHE_WARMED, session=leader.session)
    # A resume takes the baseline from its tape, and the cache went with the earlier worktrees.
    if not cache.exists() and (earlier is None or earlier.body["cached"]):
        measure(crew, f"warming-{leader.started.seq}", leader.base)
    sizes = cache_sizes(cache)
    crew.cache = cache if sizes else None
    fields = {"cached": list(sizes), "bytes": sum(sizes.values())}
    leader.recorder.record(CACHE_WARMED, fields, leader.where)
    return baseline

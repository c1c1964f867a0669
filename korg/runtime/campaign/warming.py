"""The first check of a campaign, which under `--speculative` also warms the shared build cache."""

from korg.runtime.crew import Crew
from korg.runtime.measuring import measure
from korg.runtime.workers.tape import Use


def measure_baseline(crew: Crew) -> Use:
    return measure(crew, "baseline", crew.leader.base)

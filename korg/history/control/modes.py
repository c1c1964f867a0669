"""Defines the modes of a campaign, and the capabilities that each one has."""

from enum import StrEnum

from msgspec import Struct

from korg.errors import KorgError


class Capability(StrEnum):
    SWARM = "swarm"
    LANDING = "landing"
    CODE_INDEX = "code_indexer"
    ROLLBACK = "rollback"
    REPLANNING = "replanning"
    REPOSITORY_MAP = "repository_map"
    EARLIER_RUNS = "earlier_runs"
    SHARED_CACHE = "speculative_execution"


class Mode(Struct, frozen=True):
    name: str
    capabilities: frozenset[Capability]
    rivals: int = 1
    # At most so many: a flawless candidate ends the campaign.
    rounds: int = 1


_BALANCED = frozenset({Capability.SWARM, Capability.LANDING})
_MEMORY = {Capability.REPOSITORY_MAP, Capability.EARLIER_RUNS}

DEFAULT_MODE = "balanced"
MODES = {
    mode.name: mode
    for mode in (
        Mode("instant", frozenset({Capability.LANDING})),
        Mode("balanced", _BALANCED),
        Mode("heavy", _BALANCED, rivals=3, rounds=3),
        Mode("research", frozenset({Capability.SWARM, Capability.CODE_INDEX}), rivals=3),
        Mode("recovery", _BALANCED | {Capability.ROLLBACK}),
        Mode("autonomous", _BALANCED | {Capability.REPLANNING}, rounds=20),
        Mode("heavy-consciousness", _BALANCED | _MEMORY, rivals=3, rounds=3),
    )
}


def mode_named(name: str) -> Mode:
    if name not in MODES:
        raise KorgError(f"There is no mode `{name}`.", f"Use one of {', '.join(MODES)}.")
    return MODES[name]

"""The suite takes a small, fixed sample of the faults. `make torture` takes them all."""

import math
import os

LONG = "KORG_TEST_TORTURE" in os.environ
SEED = os.environ.get("KORG_TEST_SEED", "1")
KILLS = int(os.environ.get("KORG_TEST_KILLS", "1000"))
# So many kills make one test. That keeps each within its time limit, and the cores evenly busy.
_KILLS_PER_ROUND = 25


def scaled(short, long):
    return long if LONG else short


def rounds_of_kills(targets):
    """The kills in each round, for one of so many targets. All together make at least `KILLS`."""
    rounds, rest = divmod(math.ceil(KILLS / targets), _KILLS_PER_ROUND)
    return scaled([3], [_KILLS_PER_ROUND] * rounds + [rest] * bool(rest))

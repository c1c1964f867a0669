"""The suite takes a small, fixed sample of the faults. `make torture` takes them all."""

import os

LONG = "KORG_TEST_TORTURE" in os.environ
SEED = os.environ.get("KORG_TEST_SEED", "1")


def scaled(short, long):
    return long if LONG else short

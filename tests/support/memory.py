"""Checks how much memory Python takes for a piece of work."""

import tracemalloc
from contextlib import contextmanager


@contextmanager
def peak_under(size):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size

"""Pauses background work on a long ledger while the rows that the user waits for are read.

Threads share one interpreter, so this is the process's state, and not a board's.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Readers that follow each other without a break must not stop the other work for good.
_LONGEST_WAIT_SECONDS = 0.1

_changed = threading.Condition()
_urgent: set[int] = set()


@contextmanager
def urgently() -> Iterator[None]:
    with _changed:
        _urgent.add(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _urgent.remove(threading.get_ident())
            _changed.notify_all()


def give_way() -> None:
    with _changed:
        _changed.wait_for(lambda: not _urgent, _LONGEST_WAIT_SECONDS)

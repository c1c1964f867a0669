"""The ids that writers handed out lately. No event may name them yet, and gc must spare them.

The list is not synced: it speaks for running processes, and none outlives a power cut.
"""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from korg.durable import replace_file

_LINE = re.compile(rb"^(\d+)((?: [0-9a-f]{40})+)", re.MULTILINE)
_CLOCK_OFFSET = time.time_ns() - time.monotonic_ns()


def note(store: Path, oids: Iterable[str]) -> None:
    """One write, so that lines do not mix. It begins a line, as a crash may have torn the last."""
    # If the clock is set back, a line must still not seem older than the session that wrote it.
    now = max(time.time_ns(), _CLOCK_OFFSET + time.monotonic_ns())
    line = f"\n{now} {' '.join(oids)}".encode()
    with open(os.open(store / "recent", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as f:
        f.write(line)


def handed_out(store: Path, since_ns: int) -> set[str]:
    return {oid for line in _lines(store, since_ns) for oid in line[2].decode().split()}


def trim(store: Path, since_ns: int) -> None:
    """Call it while no writer runs."""
    if lines := _lines(store, since_ns):
        replace_file(store / "recent", b"\n".join(line[0] for line in lines))
    else:
        (store / "recent").unlink(missing_ok=True)


def _lines(store: Path, since_ns: int) -> list[re.Match[bytes]]:
    try:
        text = (store / "recent").read_bytes()
    except FileNotFoundError:
        return []
    return [line for line in _LINE.finditer(text) if int(line[1]) >= since_ns]

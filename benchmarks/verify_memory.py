"""Peak memory of `korg verify FILE` as a line file grows.

    python benchmarks/verify_memory.py [EVENTS ...]

Each file is a worst case for one thing that the verifier must remember. The events are unsigned:
a signature costs time, not memory. Exits 1 if a verdict is wrong or memory is not flat.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from korg.ledger.canonical import ZERO_HASH, Json, canonical, entry_hash

MAX_GROWTH_MB = 10


def own_session(n: int) -> Json:
    tags = {"session": f"session-{n}"}
    return {"seq_id": n, "metadata": {"tags": tags}, "session_prev_hash": ZERO_HASH}


def gapped(n: int) -> Json:
    return {"seq_id": 2 * n, "triggered_by": 2 * n - 2 or None}


def missing_cause(n: int) -> Json:
    return {"seq_id": 2 * n, "triggered_by": 2 * n - 1}


CASES = {
    "a session per event": (own_session, True),
    "a gap after every seq": (gapped, True),
    "a problem in every event": (missing_cause, False),
}


def write_journal(path: Path, make: Callable[[int], Json], events: int) -> None:
    previous = ZERO_HASH
    with path.open("wb") as file:
        for n in range(1, events + 1):
            event = make(n) | {"prev_hash": previous}
            previous = entry_hash(canonical(event))
            file.write(canonical(event | {"entry_hash": previous}) + b"\n")


def measure(path: Path) -> tuple[Json, float]:
    """The verdict, and the peak resident megabytes of the process that gave it."""
    command = [sys.executable, "-m", "korg", "verify", "--json", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        verdict = json.load(process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return verdict, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> int:
    sizes = [int(size) for size in sys.argv[1:]] or [100_000, 1_000_000]
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "journal.jsonl")
        for name, (make, valid) in CASES.items():
            peaks = []
            for events in sizes:
                write_journal(path, make, events)
                start = time.monotonic()
                verdict, peak = measure(path)
                seconds = time.monotonic() - start
                print(f"{name:<26}{events:>10,} events{peak:>7.1f} MB{seconds:>7.1f} s", flush=True)
                peaks.append(peak)
                failed |= (verdict["valid"], verdict["event_count"]) != (valid, events)
            failed |= max(peaks) - min(peaks) > MAX_GROWTH_MB
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

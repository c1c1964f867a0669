"""The cost of one durable, signed append, to a short ledger and a long one, beside a bare write.

    python benchmarks/append.py [EVENTS [FOLDER]]

EVENTS is the long ledger's size (default 1,000,000, about 1.5 GB). FOLDER picks the disk (default:
the temporary folder). The three kinds of write take turns, so that each meets the same load.
"reopened" also opens and closes the ledger, as a process that records one event does.
Exits 1 if an append to the long ledger costs over 1.2 times one to the short ledger.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path

from korg.ledger import lines
from korg.ledger.events import TOOL_CALL, Draft
from korg.ledger.ledger import Ledger

SHORT = 10
BATCH = 2000
ROUNDS = 30
APPENDS_PER_ROUND = 10
MAX_GROWTH = 1.2

NUMBERS = count()


def draft() -> Draft:
    n = next(NUMBERS)
    fields = {
        "source_agent": "agent:bench@1",
        "tool_name": "Bash",
        "args": {"command": f"pytest -q tests/test_{n}.py"},
        "result": {"exit_code": 0, "output": "12 passed in 0.31s"},
        "success": True,
        "duration_ms": 310,
    }
    return Draft(TOOL_CALL, fields, session=f"session-{n // 1000}", source_id=f"call-{n}")


def opened(folder: Path) -> closing[Ledger]:
    return closing(Ledger(folder, folder.parent / "key"))


def generate(folder: Path, events: int) -> Path:
    folder.mkdir()
    with opened(folder) as ledger:
        for done in range(1, events, BATCH):
            with ledger.batch() as batch:
                for _ in range(min(BATCH, events - done)):
                    batch.add(draft())
    return folder


def timed(action: Callable[[], object], times: int) -> list[float]:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return seconds


def append_once(folder: Path) -> None:
    with opened(folder) as ledger:
        ledger.append(draft())


def measure(folder: Path) -> tuple[list[float], list[float]]:
    reopened = timed(lambda: append_once(folder), 1)
    with opened(folder) as ledger:
        ledger.append(draft())
        return timed(lambda: ledger.append(draft()), APPENDS_PER_ROUND), reopened


def bare(path: Path, line: bytes) -> list[float]:
    with open(path, "ab", buffering=0) as file:
        fd = file.fileno()
        return timed(lambda: (os.write(fd, line), lines.sync_data(fd)), APPENDS_PER_ROUND)


def main(events: int, parent: str | None) -> int:
    names = [f"append at {size:,}{how}" for size in (SHORT, events) for how in ("", ", reopened")]
    samples: dict[str, list[float]] = {name: [] for name in ("write + fdatasync", *names)}
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        long = generate(Path(scratch, "long"), events)
        for number in range(ROUNDS):
            short = generate(Path(scratch, f"short-{number}"), SHORT)
            line = (short / "ledger.jsonl").read_bytes().splitlines(keepends=True)[-1]
            taken = bare(Path(scratch, "bare"), line), *measure(short), *measure(long)
            for seconds, more in zip(samples.values(), taken, strict=True):
                seconds += more
    medians = {name: statistics.median(seconds) for name, seconds in samples.items()}
    for name, median in medians.items():
        print(f"{name:34} {median * 1000:7.3f} ms  {median / medians['write + fdatasync']:5.1f}x")
    growth = medians[names[2]] / medians[names[0]]
    print(f"Medians. The long ledger costs {growth:.2f} times the short one.")
    return int(growth > MAX_GROWTH)


if __name__ == "__main__":
    size, folder = (*sys.argv[1:], None, None)[:2]
    sys.exit(main(int(size or 1_000_000), folder))

"""`korg blame --json`, as a whole process, on a 1,000-line file with 500 recorded edits.

    python benchmarks/blame.py [EDITS [OTHERS]]

Each edit is a prompt and a step that rewrites one line. The command is timed once the edits are
recorded, and again with OTHERS more steps (default 5,000, two events each) that edit another file.
A line from before recording makes it read all of history. Each figure is the median of five runs.
Exits 1 if either takes a second or more.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from korg.history.projects import open_project
from korg.history.recorder import Call, Recorder, recording
from korg.ledger.events import Draft
from korg.settings import SnapshotSettings

LINES = 1000
RUNS = 5
LIMIT_SECONDS = 1.0


def edit(recorder: Recorder, name: str, text: str) -> int:
    step = recorder.start(Call("agent:bench@1", "Edit", {"file_path": name}))
    (recorder.project.root / name).write_text(text)
    return recorder.finish(step, {}, True, 0).seq


def add_others(recorder: Recorder, steps: int) -> int:
    """Record two steps that take turns, and append copies of their events, which is quicker."""
    ledger = recorder.ledger
    edit(recorder, "other.py", "even")
    ends = [ledger.event(edit(recorder, "other.py", text)) for text in ("odd", "even")]
    pairs = [(ledger.event(end.body["started"]), end) for end in ends]
    with ledger.batch() as batch:
        for start, end in pairs * (steps // 2):
            begun = batch.add(Draft(start.type, start.body, recorder.session))
            batch.add(Draft(end.type, end.body | {"started": begun.seq}, recorder.session))
    return ledger.prepare().seq


def timed(folder: Path, label: str, expected: list[int | None]) -> float:
    command = [sys.executable, "-m", "korg", "blame", "big.py", "--json"]
    walls, cpus = [], []
    for _ in range(RUNS):
        began, used = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        walls.append(time.perf_counter() - began)
        cpus.append(sum(os.times()[2:4]) - used)
        assert [line["seq"] for line in json.loads(done.stdout)] == expected
    print(f"{label}: {statistics.median(walls):.2f} s, {statistics.median(cpus):.2f} s of CPU")
    return statistics.median(walls)


def main(edits: int = 500, others: int = 5000) -> int:
    chance = random.Random(1)
    lines = [f"value_{n} = compute({n}, 'from the start')\n" for n in range(LINES)]
    seqs: list[int | None] = [None] * LINES
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KORG_HOME"] = f"{scratch}/home"
        (folder := Path(scratch, "project")).mkdir()
        (folder / "big.py").write_text("".join(lines))
        with open_project(folder) as project, recording(project, SnapshotSettings(), "b") as rec:
            for number in range(edits):
                rec.prompt(f"Make change {number}")
                at = chance.randrange(1, LINES)
                lines[at] = f"value_{at} = changed({number})\n"
                seqs[at] = edit(rec, "big.py", "".join(lines))
            alone = timed(folder, f"{edits:,} edits", seqs)
            last = add_others(rec, others)
            among = timed(folder, f"among {last:,} events", seqs)
    return int(max(alone, among) >= LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""A large file that changes at every step: what the store takes, and each command's memory.

The hook is the direct one, as a whole process, so that its peak is that of one call.
"""

import json
import random
import sqlite3
import statistics
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.folders import git
from benchmarks.harness import KORG, Row, duration, run, scratch
from korg.history.project.projects import find_project
from korg.history.storage.gc import blocks_of

MEGABYTES, STEPS = 90, 3
# A child starts with its parent's peak memory, so each command is the child of a small process.
MEASURED = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    peak: float


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        git(folder, "init", "-q", "-b", "main")
        run(KORG, "setup", "claude", cwd=folder)
        self._calls = 0
        # Of the store, before gc and after it.
        self.sizes: list[int] = []

    def korg(self, *words: str | Path, stdin: bytes = b"") -> Cost:
        command = sys.executable, "-S", "-c", MEASURED, KORG, *words
        return Cost(*map(float, run(*command, cwd=self.folder, stdin=stdin).split()))

    def hook(self, event: str) -> Cost:
        self._calls += event == "PreToolUse"
        call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": ""}
        ids = {"session_id": self.folder.name, "tool_use_id": f"call-{self._calls}"}
        payload = call | ids | {"hook_event_name": event, "cwd": str(self.folder)}
        return self.korg("hook", "claude", stdin=json.dumps(payload).encode())

    def append(self, megabytes: float, dice: random.Random) -> Cost:
        self.hook("PreToolUse")
        with open(self.folder / "large.bin", "ab") as file:
            file.write(dice.randbytes(round(megabytes * 10**6)))
        return self.hook("PostToolUse")

    def change_rows(self, rows: int, total: int, dice: random.Random) -> Cost:
        self.hook("PreToolUse")
        with closing(sqlite3.connect(self.folder / "large.db")) as db, db:
            db.execute("create table if not exists t(id integer primary key, x)")
            changed = ((n, dice.randbytes(1000)) for n in sorted(dice.sample(range(total), rows)))
            db.executemany("replace into t values (?, ?)", changed)
        return self.hook("PostToolUse")

    def seq(self) -> str:
        with find_project(self.folder) as project:
            event = project.ledger.last(tool="Bash")
            assert event
            assert event.body["changes"]
            return str(event.seq)

    def size(self) -> int:
        with find_project(self.folder) as project:
            return blocks_of([project.store.path])

    def peaks(self, megabytes: float) -> dict[str, Cost]:
        """Appends to a new file, and uses its history in each way."""
        dice, remote = random.Random(1), self.folder.with_suffix(".git")
        costs, first = {"first hook": self.append(megabytes, dice)}, self.seq()
        hooks = [self.append(0.001, dice) for _ in range(STEPS)]
        costs["hook"] = Cost(*map(statistics.median, zip(*hooks, strict=True)))
        self.sizes = [self.size()]
        costs["gc"] = self.korg("gc")
        self.sizes.append(self.size())
        git(self.folder, "init", "-q", "-b", "main", "--bare", str(remote))
        for words in (
            ("show", self.seq()),
            ("rewind", "--seq", first, "--yes"),
            ("verify", "--deep"),
            ("fork", f"{self.folder}-fork"),
            ("sync", "push", str(remote), "--yes"),
            ("forget", "--text", "--yes"),
        ):
            costs[words[0]] = self.korg(*words, stdin=b"plum-9041-violet")
        return costs


def rows(scale: float) -> Iterator[Row]:
    megabytes = max(MEGABYTES * scale, 1)
    size, dice = megabytes * 10**6, random.Random(2)
    with scratch() as work:
        small, large, data = (Project(work / name) for name in ("small", "large", "data"))
        base, costs = small.peaks(0.001), large.peaks(megabytes)
        total = round(megabytes * 970)
        data.change_rows(total, total, dice)
        first = data.size()
        changes = [data.change_rows(3, total, dice) for _ in range(STEPS)]
        added = (data.size() - first) / STEPS
    yield Row(
        f"The store of a {megabytes:g} MB random file, appended to {STEPS} times",
        "{:.2f}x its size, and {:.2f}x after gc".format(*(each / size for each in large.sizes)),
        f"{STEPS + 1}x as whole copies",
        "at most 1.2x",
        max(large.sizes) <= 1.2 * size,
    )
    most = max(cost.peak - base[name].peak for name, cost in costs.items())
    yield Row(
        "Peak memory with that file",
        ", ".join(f"{name} {cost.peak / 1e6:.0f} MB" for name, cost in costs.items()),
        "with a 1 KB file: " + ", ".join(f"{cost.peak / 1e6:.0f}" for cost in base.values()),
        "never the whole file more",
        most < size if scale >= 1 else None,
    )
    yield Row(
        "A direct hook after an append to that file, whole process",
        duration(costs["hook"].seconds),
        f"{duration(base['hook'].seconds)} with a 1 KB file",
        "none",
        None,
    )
    yield Row(
        f"A step that changes 3 rows of a {megabytes:g} MB SQLite database",
        f"adds {added / 1000:.0f} KB; its hook takes "
        f"{duration(statistics.median(each.seconds for each in changes))} "
        f"and {max(each.peak for each in changes) / 1e6:.0f} MB",
        f"{megabytes:g} MB as a whole copy",
        "at most 300 KB",
        added <= 300_000,
    )

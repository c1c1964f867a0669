"""`korg status` and `korg log -n 20`, as whole processes, on a ledger of 1,000,000 events.

The project has the hooks of Claude Code, which status checks, and the ledger's index exists. The
baseline is a Python process that imports typer and rich's console. The commands that list sessions,
show a step and list checkpoints are timed too. Figures are medians, of 15 runs and 5.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import KORG, Row, duration, in_turns, run, scratch
from benchmarks.ledgers import cached_project

EVENTS = 1_000_000
MAX_RATIO = 3
MAX_OTHER_SECONDS = 1


def rows(scale: float) -> Iterator[Row]:
    events = int(EVENTS * scale)
    with cached_project(events) as project, scratch(project.home):
        korg = partial(run, KORG, cwd=project.root)
        (Path.home() / ".claude").mkdir()
        # As in any real project, the snapshot is in a pack, which only libgit2 reads.
        for name in (*(f"module_{n}.py" for n in range(100)), "build.log"):
            (project.root / name).write_text(f"# {name}\n")
        (project.root / ".gitignore").write_text("*.log\n")
        korg("setup", "claude")
        if not json.loads(korg("checkpoints", "list", "--json")):
            korg("checkpoints", "create", "bench")
        found = json.loads(korg("status", "--json"))
        assert found["events"] >= events
        assert found["coverage"]["ignored"] == ["build.log"]
        assert [hooks["state"] for hooks in found["hooks"]] == ["ok"]
        assert len(korg("log", "-n", "20").splitlines()) == 20
        bare, status, log = in_turns(
            partial(run, sys.executable, "-c", "import typer, rich.console"),
            partial(korg, "status"),
            partial(korg, "log", "-n", "20"),
            runs=15,
        )
        others = ("sessions", f"show {events // 2}", "checkpoints list")
        times = in_turns(*(partial(korg, *words.split()) for words in others), runs=5)
    for work, seconds in (("`korg status`", status), ("`korg log` of the last 20", log)):
        yield Row(
            f"{work}, whole process, {events:,} events",
            f"{duration(seconds)} ({seconds / bare:.2f}x)",
            f"Importing typer and rich: {duration(bare)}",
            f"at most {MAX_RATIO}x",
            seconds <= MAX_RATIO * bare,
        )
    yield Row(
        f"`korg sessions`, `show` and `checkpoints list`, whole process, {events:,} events",
        ", ".join(map(duration, times)),
        "",
        f"each under {MAX_OTHER_SECONDS} s",
        max(times) < MAX_OTHER_SECONDS,
    )

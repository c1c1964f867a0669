"""korg's own overhead for a `balanced` run on the bundled Python sample.

    python benchmarks/campaign.py [RUNS]

Times the whole `korg --goal` process, each time with a new project and an empty store, and takes
off the durations that the ledger records for model calls and checks. It does so with a scripted
model behind a real HTTP server, and with `deterministic`. RUNS defaults to 7, after one
that is not counted. The sandbox starts inside a check's duration, so the whole time is shown too.
Exits 1 if either median overhead is over 5 s.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from korg.ledger.events import INFERENCE
from korg.runtime.sample import copy_sample

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.model_server import ModelServer, call, say
from tests.support.swarm import Swarm

MAX_SECONDS = 5
# `try_edit` is one check by the repair search.
NOT_OURS = (INFERENCE, "check", "try_edit")
# An installed korg has its bytecode.
UNSET = ("KORG_", "PYTHONDONTWRITEBYTECODE")
FIX = [call("edit_file", path="math_utils.py", old="a - b", new="a + b"), say("Done.")]


def campaign(*flags: str) -> tuple[float, float, int]:
    """The seconds in all, the seconds of overhead, and the number of workers."""
    with tempfile.TemporaryDirectory() as scratch:
        project, home = Path(scratch, "project"), Path(scratch, "home")
        copy_sample("python", project)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(UNSET)}
        variables |= {"KORG_HOME": str(home), "XDG_CONFIG_HOME": str(home / "config")}
        goal = ("--goal", "Fix the failing test", "--mode", "balanced", *flags)
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-P", "-m", "korg", *goal],
            cwd=project,
            env=variables,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
        if done.returncode or "a + b" not in (project / "math_utils.py").read_text():
            sys.exit(f"The run did not land the fix:\n{done.stdout}{done.stderr}")
        [ledger] = home.glob("projects/*/ledger.jsonl")
        events = [json.loads(line)["event"] for line in ledger.read_bytes().splitlines()]
    theirs = sum(event["duration_ms"] for event in events if event.get("tool_name") in NOT_OURS)
    workers = sum(event["event_type"] == "WorkerStarted" for event in events)
    return seconds, seconds - theirs / 1000, workers


def measure(name: str, runs: int, *flags: str) -> float:
    campaign(*flags)
    totals, overheads, workers = zip(*(campaign(*flags) for _ in range(runs)), strict=True)
    overhead = statistics.median(overheads)
    print(
        f"{name:15} overhead {overhead:5.2f} s ({min(overheads):.2f} to {max(overheads):.2f}), "
        f"whole run {statistics.median(totals):5.2f} s, {max(workers)} workers"
    )
    return overhead


def main(runs: int) -> int:
    with ModelServer(Swarm(benjamin=FIX)) as server:
        model = ("--provider", "ollama", "--model", "scripted", "--base-url", server.url)
        scripted = measure("scripted model", runs, *model)
    deterministic = measure("deterministic", runs, "--provider", "deterministic")
    print(f"Medians of {runs} runs. The limit is {MAX_SECONDS} s.")
    return int(max(scripted, deterministic) > MAX_SECONDS)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 7))

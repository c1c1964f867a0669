"""Eight candidates against a slow scripted model, on 1, 2 and 4 Dask workers.

The scheduler and the workers are processes on loopback, with one thread and a folder each, and are
up before the clock starts. The run is one round of `heavy` with eight rivals, which no mode has, so
it is led from this process. A builder makes two model calls, and the model takes DELAY seconds over
each; the other personas are answered at once. Timed is the span in the ledger from the first
builder's start to the last candidate's record, which includes merging and the leader's checks.
The whole run, from connecting to landing, is shown too. Each size runs once.
"""

import itertools
import time
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from benchmarks.harness import Row, duration, scratch
from korg.history.events import Actor, Candidate, WorkerStarted
from korg.history.project.stores import open_project
from korg.history.record.recorder import new_session, recording
from korg.runtime.run import Launch, lead, order_for, start_run
from tests.support.clusters import Machines
from tests.support.folders import write
from tests.support.model_server import ModelServer
from tests.support.projects import CALCULATOR, CHECK, FIXED
from tests.support.swarm import Swarm, writes

CANDIDATES = 8
DELAY = 3
SPEED_UP = 3


def campaign(workers: int, delay: float) -> tuple[float, float]:
    """The seconds for the candidates, and for the whole run."""
    numbers = itertools.count()

    def benjamin(_: str) -> object:
        time.sleep(delay)
        return writes({"calc.py": f"{FIXED}# {next(numbers)}\n"})

    with (
        scratch() as top,
        Machines(top / "cluster") as machines,
        ModelServer(Swarm(benjamin=benjamin)) as server,
    ):
        machines.add_workers(workers)
        write(root := top / "project", CALCULATOR)
        launch = Launch("ollama", "scripted", server.url, "heavy", CHECK[1])
        settings = launch.settings(root)
        order = order_for(root, launch, settings, "Fix add in calc.py")
        with (
            open_project(root) as project,
            recording(project, settings.snapshot, new_session("campaign"), Actor.CLI) as recorder,
        ):
            start = time.perf_counter()
            leader = start_run(recorder, settings, order, launch.limits, attended=False)
            leader.mode = replace(leader.mode, rivals=CANDIDATES, rounds=1)
            report = lead(leader, Launch(cluster=machines.address))
            whole = time.perf_counter() - start
            starts = project.ledger.find(type=WorkerStarted.TYPE)
            first = next(event for event in starts if event.tag("persona") == "benjamin")
            candidates = list(project.ledger.find(type=Candidate.TYPE))
    assert report.landed, report.summary
    assert len(candidates) == CANDIDATES, "some rivals built nothing of their own"
    began, ended = (datetime.fromisoformat(event.timestamp) for event in (first, candidates[-1]))
    return (ended - began).total_seconds(), whole


def rows(scale: float) -> Iterator[Row]:
    """`scale` sets the model's delay."""
    delay = DELAY * scale
    alone, whole_alone = campaign(1, delay)
    for workers in (2, 4):
        seconds, whole = campaign(workers, delay)
        yield Row(
            f"Building and checking {CANDIDATES} candidates on {workers} Dask workers, "
            f"each with two model calls of {delay:g} s",
            f"{duration(seconds)}, {alone / seconds:.1f}x faster; the whole run {duration(whole)}",
            f"1 worker: {duration(alone)}; the whole run {duration(whole_alone)}",
            f"at least {SPEED_UP}x faster" if workers == 4 else "",
            alone / seconds >= SPEED_UP if workers == 4 else None,
        )

"""`korg status`, `log -n 20`, `prompts` and `sessions`, as whole processes, on 50,000 files.

One ledger has 1,000 events and one 1,000,000, and each ends with a live session of 20 prompts that
edit files. The project has the hooks of Claude Code, which status checks. Each command runs in a
fork of the residents' parent, as while an agent is in use, and also by itself.

The baseline is a Python process that imports typer and rich's console. Release 0.2.0's benchmark
timed its commands beside the same one, and the targets are half of those ratios. Figures are
medians of 15 runs. A first run has no cache of sessions.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

import psutil

from benchmarks.folders import write_files
from benchmarks.harness import KORG, Row, duration, in_turns, run, scratch
from benchmarks.ledgers import AGENT, cached_project
from benchmarks.residents import processes
from korg.capture.resident import resident_pid, start
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.record import Call, EventContext, recording, watched_folder
from korg.history.sessions import erase_folds
from korg.ledger.events import INFERENCE
from korg.settings import SnapshotSettings

FILES, FEW_EVENTS, EVENTS = 50_000, 1000, 1_000_000
PROMPTS = 20
# Release 0.2.0's times, in baselines. `prompts` and `sessions` are held to the target of `log`.
RELEASE = {"status": 2.12, "log -n 20": 1.43, "prompts": 1.43, "sessions": 1.43}
WAYS = {"with a resident": [KORG], "without one": ["env", "KORG_RESIDENT=0", KORG]}
MAX_OTHER_SECONDS = 1


def rows(scale: float) -> Iterator[Row]:
    for events in (FEW_EVENTS, int(EVENTS * scale)):
        with cached_project(events) as project, scratch(project.home):
            yield from _rows(project, events, int(FILES * scale))


def _rows(project: Project, events: int, files: int) -> Iterator[Row]:
    korg = partial(run, KORG, cwd=project.root)
    (Path.home() / ".claude").mkdir()
    if not (project.root / f"src-{files}").exists():
        write_files(project.root / f"src-{files}", files)
    korg("setup", "claude")
    _work(project)
    found = json.loads(korg("status", "--json"))
    assert found["events"] >= events
    assert found["last_session"]["steps"] == PROMPTS
    assert [hooks["state"] for hooks in found["hooks"]] == ["ok"]
    assert len(korg("log", "-n", "20").splitlines()) == 20
    assert korg("prompts").count(b"app.py  +1 -1") == PROMPTS
    commands = {
        (words, way): partial(run, *program, *words.split(), cwd=project.root)
        for way, program in WAYS.items()
        for words in RELEASE
    }
    baseline = partial(run, sys.executable, "-c", "import typer, rich.console")
    with _parent(project):
        bare, *times = in_turns(baseline, *commands.values(), runs=15)
        firsts = in_turns(*commands.values(), runs=1, before=partial(erase_folds, project))
    size = f"whole process, {events:,} events, {files:,} files"
    for (words, way), seconds, first in zip(commands, times, firsts, strict=True):
        most = RELEASE[words] / 2
        yield Row(
            f"`korg {words}` {way}, {size}",
            f"{duration(seconds)} ({seconds / bare:.2f}x); a first run {duration(first)}",
            f"Importing typer and rich: {duration(bare)}",
            f"at most {most:.2f}x",
            seconds <= most * bare,
        )
    if events > FEW_EVENTS:
        others = (f"show {events // 2}", "checkpoints list")
        times = in_turns(*(partial(korg, *words.split()) for words in others), runs=3)
        yield Row(
            f"`korg show` and `checkpoints list`, {size}",
            ", ".join(map(duration, times)),
            "",
            f"each under {MAX_OTHER_SECONDS} s",
            max(times) < MAX_OTHER_SECONDS,
        )


@contextmanager
def _parent(project: Project) -> Iterator[None]:
    try:
        with chdir(project.root):
            start(project)
        deadline = time.monotonic() + 30
        while not resident_pid(project):
            assert time.monotonic() < deadline, "no resident started"
            time.sleep(0.01)
        # This fails unless a fork runs the command.
        forked = "import korg.capture.resident as r; assert r.run_in_fork(may_abandon=True) == 0"
        run(sys.executable, "-c", forked, "status", cwd=project.root)
        yield
    finally:
        for process in (started := processes()):
            process.terminate()
        psutil.wait_procs(started, timeout=1)


def _work(project: Project) -> None:
    session = f"claude-live-{project.ledger.extent()[0]}"
    with (
        watched_folder(project, SnapshotSettings()) as folder,
        recording(project, SnapshotSettings(), session, Actor.CLI, None, folder) as recorder,
    ):
        for number in range(PROMPTS):
            where = EventContext(recorder.prompt(f"Greet for the {number}th time.").seq)
            usage = {"model": "claude-sonnet-4-5", "prompt_tokens": 18250}
            recorder.call(Call(AGENT, INFERENCE, usage, where), {"completion_tokens": 96})
            step = recorder.start(Call(AGENT, "Edit", {"file_path": "app.py"}, where))
            (project.root / "app.py").write_text(f"print('hello {session} {number}')\n")
            recorder.finish(step, {"output": "File edited."}, True, 9)

"""`korg status`, `log -n 20`, `prompts` and `sessions`, as whole processes, on 50,000 files.

One ledger has 1,000 events and one 1,000,000, and each ends with a live session of 20 prompts that
edit files. The project has the hooks of Claude Code, which status checks. The baseline is a Python
process that imports typer and rich's console, and the targets are half of what release 0.2.0 took
beside it. Figures are medians of 15 runs. A first run has no cache of sessions.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.folders import write_files
from benchmarks.harness import KORG, Row, duration, in_turns, run, scratch
from benchmarks.ledgers import AGENT, cached_project
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.record import Call, EventContext, recording
from korg.history.sessions import erase_folds
from korg.ledger.events import INFERENCE
from korg.settings import SnapshotSettings

FILES, FEW_EVENTS, EVENTS = 50_000, 1000, 1_000_000
PROMPTS = 20
# Release 0.2.0's times, in baselines. It had no `prompts`.
RELEASE = {"status": 2.12, "log -n 20": 1.43, "prompts": 1.43}
SESSIONS_TO_LOG = 1.1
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
    commands = {words: partial(korg, *words.split()) for words in (*RELEASE, "sessions")}
    baseline = partial(run, sys.executable, "-c", "import typer, rich.console")
    bare, *times = in_turns(baseline, *commands.values(), runs=15)
    later = dict(zip(commands, times, strict=True))
    firsts = in_turns(*commands.values(), runs=1, before=partial(erase_folds, project))
    size = f"whole process, {events:,} events, {files:,} files"
    for (words, seconds), first in zip(later.items(), firsts, strict=True):
        if words in RELEASE:
            base, most, name = bare, RELEASE[words] / 2, "Importing typer and rich"
        else:
            base, most, name = later["log -n 20"], SESSIONS_TO_LOG, "`korg log`"
        yield Row(
            f"`korg {words}`, {size}",
            f"{duration(seconds)} ({seconds / base:.2f}x); a first run {duration(first)}",
            f"{name}: {duration(base)}",
            f"at most {most:.2f}x",
            seconds <= most * base,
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


def _work(project: Project) -> None:
    session = f"claude-live-{project.ledger.extent()[0]}"
    with recording(project, SnapshotSettings(), session, Actor.CLI) as recorder:
        for number in range(PROMPTS):
            where = EventContext(recorder.prompt(f"Greet for the {number}th time.").seq)
            usage = {"model": "claude-sonnet-4-5", "prompt_tokens": 18250}
            recorder.call(Call(AGENT, INFERENCE, usage, where), {"completion_tokens": 96})
            step = recorder.start(Call(AGENT, "Edit", {"file_path": "app.py"}, where))
            (project.root / "app.py").write_text(f"print('hello {session} {number}')\n")
            recorder.finish(step, {"output": "File edited."}, True, 9)

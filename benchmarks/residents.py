"""The memory of 100 idle projects that each had a resident, and the hook that comes next.

One large project goes first, and the others follow. Each gets a session's start, a prompt and a
step, by the command that `korg setup` installs. Memory is the sum of each process's RSS, so pages
that they share count once for each.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import psutil

from benchmarks.folders import make_folder
from benchmarks.harness import KORG, Row, duration, inputs, run, scratch
from korg.capture.resident.sockets import resident_pid
from korg.history.project.enrolment import enrol
from korg.history.project.projects import find_project
from korg.history.project.stores import open_project
from korg.home import korg_home

PROJECTS, FILES, FEW_FILES = 100, 50_000, 200
IDLE_SECONDS = 6
SAMPLES = 5


class Agent:
    """A session in a folder that is set up."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._id = folder, str(uuid4())
        settings = json.loads(Path("~/.claude/settings.json").expanduser().read_bytes())
        self._command = settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"]
        self._hook("SessionStart")
        deadline = time.monotonic() + 30
        while not self.pid():
            assert time.monotonic() < deadline, "no resident started"
            time.sleep(0.01)
        self._hook("UserPromptSubmit", prompt="Go on.", prompt_id=str(uuid4()))
        self.step()

    def pid(self) -> int | None:
        return resident_pid(find_project(self.folder))

    def step(self, *, by_resident: bool = True) -> float:
        """Changes a file, and gives the seconds of the hook before that."""
        call = f"toolu_{uuid4().hex}"
        use = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": call}
        # Only the direct hook's Python heeds the environment, and so lists its imports.
        with patch.dict(os.environ, PYTHONPROFILEIMPORTTIME="1" * by_resident):
            began = time.perf_counter()
            imports = self._hook("PreToolUse", **use)
            seconds = time.perf_counter() - began
        assert not imports, "no resident served the hook"
        (self.folder / "made.txt").write_text(call)
        self._hook("PostToolUse", **use, tool_response={"stdout": "", "stderr": ""})
        with find_project(self.folder) as project:
            event = project.ledger.last(session=f"claude-{self._id}", tool="Bash")
            assert event
            assert [change["path"] for change in event.body["changes"]] == ["made.txt"]
        return seconds

    def _hook(self, event: str, **fields: object) -> bytes:
        fields |= {"hook_event_name": event, "session_id": self._id, "cwd": str(self.folder)}
        command, payload = ["sh", "-c", self._command], json.dumps(fields).encode()
        return subprocess.run(
            command, cwd=self.folder, input=payload, capture_output=True, check=True
        ).stderr


def processes() -> list[psutil.Process]:
    """The residents of this KORG_HOME, and their parent."""
    wanted = f"korg.capture.resident {korg_home()}/"
    everyone = psutil.process_iter(["cmdline"])
    return [each for each in everyone if wanted in " ".join(each.info["cmdline"] or ())]


def small_project(template: Path, folder: Path) -> Agent:
    with open_project(shutil.copytree(template, folder)) as project:
        enrol(project, "claude")
    return Agent(folder)


def rows(scale: float) -> Iterator[Row]:
    count, files = max(round(PROJECTS * scale), 2 * SAMPLES), max(round(FILES * scale), 1000)
    folder = inputs(f"residents-{files}", lambda path: make_folder(path, files))
    with scratch() as work:
        make_folder(template := work / "template", FEW_FILES)
        run(KORG, "setup", "claude", cwd=folder)
        try:
            large = Agent(folder)
            first_pid = large.pid()
            small = [small_project(template, work / str(n)) for n in range(count - 1)]
            time.sleep(IDLE_SECONDS)
            memory = [process.memory_full_info() for process in processes()]
            has_stayed, after_idling = large.pid() == first_pid, large.step()
            assert not any(agent.pid() for agent in small[:SAMPLES])
            back, warm, direct = [], [], []
            for agent in small[:SAMPLES]:
                back.append(agent.step())
                warm.append(agent.step())
                with patch.dict(os.environ, KORG_RESIDENT="0"):
                    direct.append(agent.step(by_resident=False))
        finally:
            for process in processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    rss, pss = (sum(getattr(each, kind) for each in memory) / 10**6 for kind in ("rss", "pss"))
    yield Row(
        f"Memory of {count} projects after {IDLE_SECONDS} s without a hook, one of {files:,} files "
        f"and the others of {FEW_FILES}",
        f"{rss:.0f} MB of RSS in {len(memory)} processes; {pss:.0f} MB of PSS",
        "",
        "under 300 MB of RSS",
        rss < 300,
    )
    took, alone = statistics.median(back), statistics.median(direct)
    yield Row(
        "The next hook in the small projects that were idle longest, whose residents had left",
        f"{duration(took)}, {took / alone:.2f}x",
        f"without a resident {duration(alone)}; with a warm one "
        f"{duration(statistics.median(warm))}",
        "served by a resident, in at most 0.5x",
        took <= 0.5 * alone,
    )
    yield Row(
        "The next hook in the large project, which was idle longest of all",
        duration(after_idling),
        "",
        "its resident has stayed",
        has_stayed,
    )

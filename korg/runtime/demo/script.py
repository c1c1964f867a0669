"""The demo's agent. Its choices are a script; its edits, tests and records are real."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from korg.history.events import Actor
from korg.history.project import open_project
from korg.history.record import Call, EventContext, Recorder, new_session, recording
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, Event
from korg.runtime.commands import Runner
from korg.runtime.demo.sample import copy_sample
from korg.runtime.loop import WRITING, Toolbox
from korg.settings import SnapshotSettings

SOURCE = "math_utils.py"
PRIVATE = ".env"
CHECK = "python -m unittest"

_AGENT = "agent:demo-script"
_SECONDS = 60


class DemoAgent:
    def __init__(self, recorder: Recorder, toolbox: Toolbox) -> None:
        self.recorder, self._toolbox = recorder, toolbox

    def fix(self) -> Event:
        """Does good work for a first prompt, which it returns."""
        prompt = self.recorder.prompt("Fix add() so that the tests pass")
        self._use(prompt, "read_file", {"path": SOURCE})
        self._use(prompt, "edit_file", {"path": SOURCE, "old": "a - b", "new": "a + b"})
        self._use(prompt, "check", {})
        self._answer(prompt, "add() subtracted. It adds now, and the tests pass.")
        return prompt

    def tidy(self) -> Event:
        """Breaks a test and deletes a private file for a second prompt, which it returns."""
        prompt = self.recorder.prompt("Tidy up the project")
        edit = {"path": SOURCE, "old": "total = 0", "new": "total = values[0]"}
        self._use(prompt, "edit_file", edit)
        self._shell(prompt, f"rm {PRIVATE}")
        self._use(prompt, "check", {})
        self._answer(prompt, "I simplified mean() and removed a stray file.")
        return prompt

    def tests_pass(self) -> bool:
        """Runs the tests, and records nothing."""
        return self._toolbox.run("check", {}, _SECONDS).success

    def _answer(self, prompt: Event, text: str) -> None:
        call = Call(_AGENT, INFERENCE, {"model": "script"}, EventContext(prompt.seq))
        self.recorder.call(call, {"text": text})

    def _shell(self, prompt: Event, command: str) -> None:
        """Runs a command as an outside agent does. korg's own tool would hide private files."""
        call = Call(_AGENT, "shell", {"command": command}, EventContext(prompt.seq))
        step, began = self.recorder.start(call), time.monotonic()
        code = subprocess.call(command, shell=True, cwd=self.recorder.project.root)
        duration_ms = round((time.monotonic() - began) * 1000)
        self.recorder.finish(step, {"exit_code": code}, code == 0, duration_ms)

    def _use(self, prompt: Event, tool: str, args: Json) -> Event:
        call = Call(_AGENT, tool, args, EventContext(prompt.seq))
        step = self.recorder.start(call) if tool in WRITING else None
        began = time.monotonic()
        outcome = self._toolbox.run(tool, args, _SECONDS)
        duration_ms = round((time.monotonic() - began) * 1000)
        if step:
            return self.recorder.finish(step, outcome.result, outcome.success, duration_ms)
        return self.recorder.call(call, outcome.result, outcome.success, duration_ms)


@contextmanager
def demo_agent() -> Iterator[DemoAgent]:
    """An agent in a scratch project with its own store and key, all removed afterwards.

    The project is the current folder meanwhile.
    """
    with tempfile.TemporaryDirectory(prefix="korg-demo-") as scratch:
        root = Path(scratch, "calculator").resolve()
        copy_sample("python", root)
        files = sorted(path.name for path in root.iterdir())
        (root / ".gitignore").write_text(f"__pycache__/\n{PRIVATE}\n")
        (root / PRIVATE).write_text("API_KEY=the-only-copy\n")
        programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        with (
            patch.dict(os.environ, KORG_HOME=f"{scratch}/home", PATH=programs),
            chdir(root),
            open_project(root) as project,
            recording(project, SnapshotSettings(), new_session("demo"), Actor.CLI) as recorder,
            Runner(root, root, sandbox=None) as runner,
        ):
            yield DemoAgent(recorder, Toolbox(root, runner, files, CHECK, _SECONDS))

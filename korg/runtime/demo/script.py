"""The demo's agent. Its choices are a script; its edits, tests and records are real."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from korg.history.events import Actor
from korg.history.project import open_project
from korg.history.record import Call, EventContext, Recorder, new_session, recording
from korg.ledger.canonical import Json
from korg.ledger.events import Event
from korg.runtime.commands import Runner
from korg.runtime.demo.sample import copy_sample
from korg.runtime.loop import WRITING, Toolbox
from korg.settings import SnapshotSettings

TASK = "Fix add() in math_utils.py so that the tests pass"
SOURCE = "math_utils.py"
CHECK = "python -m unittest"

_SECONDS = 60


class DemoAgent:
    def __init__(self, recorder: Recorder, toolbox: Toolbox) -> None:
        self.recorder, self._toolbox = recorder, toolbox
        self.prompt = recorder.prompt(TASK)

    def use(self, tool: str, args: Json) -> Event:
        call = Call("agent:demo-script", tool, args, EventContext(self.prompt.seq))
        step = self.recorder.start(call) if tool in WRITING else None
        began = time.monotonic()
        outcome = self._toolbox.run(tool, args, _SECONDS)
        duration_ms = round((time.monotonic() - began) * 1000)
        if step:
            return self.recorder.finish(step, outcome.result, outcome.success, duration_ms)
        return self.recorder.call(call, outcome.result, outcome.success, duration_ms)

    def replace_subtraction(self, expression: str) -> Event:
        return self.use("edit_file", {"path": SOURCE, "old": "a - b", "new": expression})


@contextmanager
def demo_agent() -> Iterator[DemoAgent]:
    """An agent in a scratch project with its own store and key, all removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="korg-demo-") as scratch:
        root = Path(scratch, "calculator").resolve()
        copy_sample("python", root)
        files = sorted(path.name for path in root.iterdir())
        programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        with (
            patch.dict(os.environ, KORG_HOME=f"{scratch}/home", PATH=programs),
            open_project(root) as project,
            recording(project, SnapshotSettings(), new_session("demo"), Actor.CLI) as recorder,
            Runner(root, root, confine=False) as runner,
        ):
            yield DemoAgent(recorder, Toolbox(root, runner, files, CHECK, _SECONDS))

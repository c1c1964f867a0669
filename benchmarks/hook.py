"""One hook, as a whole process: the command that `korg setup` installs, run through `sh -c`.

The hooks are Claude Code's, with a transcript that grows, and each shell call changes one file.
A turn's other hooks follow one another at once, so most meet the check that the last one began.
Before a step or the baseline, that check is given time to end, as a model's thinking would.
"""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import psutil

from benchmarks.folders import git, make_folder, write_files
from benchmarks.harness import KORG, Row, duration, inputs, run, scratch
from korg.capture.resident.sockets import resident_pid
from korg.history.project.projects import find_project
from korg.history.sessions import coverage

FILES, FEW_FILES = 50_000, 500
ROUNDS, TURNS = 21, 7
EARLIER_CALLS = 5000
TURN = ["SessionStart", "UserPromptSubmit", "SubagentStop", "Stop", "SessionEnd"]
IGNORED_BYTES = 10**9


def make_with_data(path: Path, files: int) -> None:
    """A repository with a node_modules, and ignored data that cannot be compressed."""
    make_folder(path, files)
    with open(path / ".gitignore", "a") as rules:
        rules.write("\n/node_modules/\n/datasets/\n")
    write_files(path / "node_modules", files // 2)
    size, dice = IGNORED_BYTES * files // FILES, random.Random(files)
    sizes = [size // 2 // 10] * 10 + [size // 2 // (files // 10)] * (files // 10)
    for number, each in enumerate(sizes):
        (folder := path / f"datasets/{number // 250}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.bin").write_bytes(dice.randbytes(each))


class Session:
    """An agent at work in a folder that is set up for it."""

    def __init__(self, files: int, work: Path, *, with_data: bool = False) -> None:
        name = f"hook-{files}{'-data' * with_data}"
        make = make_with_data if with_data else make_folder
        self.folder = inputs(name, lambda path: make(path, files))
        self.times: dict[str, list[float]] = defaultdict(list)
        self._paths = [path for path in git(self.folder, "ls-files").split() if ".py" in path]
        self._id, self._random = str(uuid4()), random.Random(files)
        self._transcript, self._index = work / f"{self._id}.jsonl", work / f"{name}.index"
        self._objects = work / f"{name}.objects"
        self._objects.mkdir()
        self._index.write_bytes((self.folder / ".git/index").read_bytes())
        run(KORG, "setup", "claude", cwd=self.folder)
        settings = json.loads(Path("~/.claude/settings.json").expanduser().read_bytes())
        self._command = settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"]

    def __enter__(self) -> "Session":
        self.hook("SessionStart")
        deadline = time.monotonic() + 30
        while not self.pid():
            assert time.monotonic() < deadline, "no resident started"
            time.sleep(0.05)
        return self

    def __exit__(self, *_: object) -> None:
        if pid := self.pid():
            os.kill(pid, signal.SIGKILL)

    def pid(self) -> int | None:
        return resident_pid(find_project(self.folder))

    def hook(self, event: str, **fields: object) -> None:
        fields |= {"hook_event_name": event, "session_id": self._id, "cwd": str(self.folder)}
        payload = json.dumps(fields | {"transcript_path": str(self._transcript)}).encode()
        began = time.perf_counter()
        run("sh", "-c", self._command, cwd=self.folder, stdin=payload)
        self.times[event].append(time.perf_counter() - began)

    def grow_old(self, calls: int) -> None:
        """Gives the session a long transcript, and the history its events."""
        for number in range(calls):
            call, args = f"toolu_{uuid4().hex}", {"file_path": self._paths[number]}
            self._say("assistant", {"type": "tool_use", "id": call, "name": "Read", "input": args})
            self._say("user", {"type": "tool_result", "tool_use_id": call, "content": "x " * 1000})
        self.hook("Stop")
        self.await_rest()

    def turn(self) -> None:
        self.hook("SessionStart", source="resume")
        self.hook("UserPromptSubmit", prompt="Go on.", prompt_id=str(uuid4()))
        self.times["check"].append(self.await_rest())
        self.step()
        self.hook("SubagentStop", agent_id="helper")
        self._say("assistant", {"type": "text", "text": (answer := f"Done: {uuid4()}")})
        self.hook("Stop", last_assistant_message=answer)
        self.hook("SessionEnd")
        self.await_rest()

    def await_rest(self) -> float:
        """Waits until the resident has slept for a while, and says how long it worked first."""
        resident, began = psutil.Process(self.pid()), time.perf_counter()
        busy = began
        while time.perf_counter() < busy + 0.05:
            if resident.status() != psutil.STATUS_SLEEPING:
                busy = time.perf_counter()
            time.sleep(0.005)
        return busy - began

    def step(self) -> None:
        path, call = self._random.choice(self._paths), f"toolu_{uuid4().hex}"
        args = {"command": f"echo '# {call}' >> {path}"}
        use = {"tool_name": "Bash", "tool_input": args, "tool_use_id": call}
        self._say("assistant", {"type": "tool_use", "id": call, "name": "Bash", "input": args})
        self.hook("PreToolUse", **use)
        run("sh", "-c", args["command"], cwd=self.folder)
        self.hook("PostToolUse", **use, tool_response={"stdout": "", "stderr": ""})
        self._say("user", {"type": "tool_result", "tool_use_id": call, "content": ""})
        with find_project(self.folder) as project:
            event = project.ledger.last(session=f"claude-{self._id}", tool="Bash")
            assert event
            assert [change["path"] for change in event.body["changes"]] == [path]

    def baseline(self) -> None:
        """It finds the one file that the last step changed."""
        private = {
            "GIT_INDEX_FILE": str(self._index),
            "GIT_OBJECT_DIRECTORY": str(self._objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(self.folder / ".git/objects"),
        }
        began = time.perf_counter()
        git(self.folder, "add", "-A", **private)
        git(self.folder, "write-tree", **private)
        self.times["git"].append(time.perf_counter() - began)

    def bare_start(self) -> None:
        began = time.perf_counter()
        subprocess.run(["sh", "-c", '"$0" -S -I -c pass', sys.executable], check=True)
        self.times["python"].append(time.perf_counter() - began)

    def median(self, what: str) -> float:
        return statistics.median(self.times[what][1:])

    def _say(self, role: str, block: dict[str, object]) -> None:
        usage = {"input_tokens": 900, "output_tokens": 40}
        message = {"id": f"msg_{uuid4().hex}", "role": role, "content": [block], "usage": usage}
        if role == "assistant":
            message["stop_reason"] = "tool_use" if block["type"] == "tool_use" else "end_turn"
        row = {"type": role, "uuid": str(uuid4()), "sessionId": self._id, "message": message}
        with open(self._transcript, "a") as file:
            print(json.dumps(row | {"cwd": str(self.folder)}), file=file)


def rows(scale: float) -> Iterator[Row]:
    files, earlier = max(round(FILES * scale), FEW_FILES + 1), round(EARLIER_CALLS * scale)
    with scratch() as work, ExitStack() as stack:
        large, small = (stack.enter_context(Session(n, work)) for n in (files, FEW_FILES))
        data = stack.enter_context(Session(files, work, with_data=True))
        data.grow_old(earlier)
        for _ in range(TURNS + 1):
            for session in (large, small, data):
                session.turn()
        for _ in range(ROUNDS + 1):
            for session in (large, small, data):
                session.step()
                session.baseline()
            large.bare_start()
        with find_project(data.folder) as project:
            covered = coverage(project)
        assert len(covered.private) > files // 10
        assert not covered.skipped
    beside = (
        f" with a node_modules, {IGNORED_BYTES * files // FILES // 10**6:,} MB of protected "
        f"ignored data and {earlier:,} earlier calls in the session"
    )
    for what, events, session, target in (
        ("One hook before a shell call", ["PreToolUse"], large, 0.12),
        ("One hook after a shell call that changed one file", ["PostToolUse"], large, 0.12),
        ("The slower tool hook", ["PreToolUse", "PostToolUse"], data, 0.12),
        ("The slowest hook of a prompt, a stop, or a session's start or end", TURN, large, 0.25),
        ("The slowest of those", TURN, data, 0.25),
    ):
        took, few = (max(map(each.median, events)) for each in (session, small))
        base = session.median("git")
        yield Row(
            f"{what}, whole process, {files:,} files{beside * (session is data)}",
            f"{duration(took)}, {took / base:.2f}x; {duration(few)} on {FEW_FILES} files",
            f"`git add -A` + `git write-tree` {duration(base)}; "
            f"`python -S -I` {duration(large.median('python'))}",
            f"at most {target}x",
            took <= target * base,
        )
    yield Row(
        f"The check of all {files:,} files that follows such a hook, which only a step waits for",
        f"{duration(large.median('check'))}; {duration(data.median('check'))} with the data",
        f"`git add -A` + `git write-tree` {duration(large.median('git'))}",
        "",
        None,
    )

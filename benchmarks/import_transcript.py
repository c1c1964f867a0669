"""The speed and peak memory of the whole `korg import` command, on Claude Code transcripts.

The transcripts are generated. Their rows have Claude Code's members, and their texts are pieces of
Python's own library. A third of the tools' outputs pass 1 KiB and become blobs; one in fifty
holds a secret.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

from benchmarks.harness import KORG, Row, inputs, scratch

EVENTS = 100_000
STEPS_PER_PROMPT = 20
MIN_RATE = 10_000
MAX_GROWTH_MB = 10
MODULES = ("argparse", "dataclasses", "http/client", "pathlib", "smtplib", "tarfile", "zipfile")

Json = dict[str, Any]


class Session:
    def __init__(self) -> None:
        self._dice = random.Random(8)
        library = Path(os.__file__).parent
        files = (library / f"{name}.py" for name in MODULES)
        self._code = "".join(path.read_text() for path in files if path.exists())
        self._id = self._uuid()

    def rows(self, turns: int) -> Iterator[Json]:
        parent, seconds = None, count(1_767_225_600)
        for row in (row for _ in range(turns) for row in self._turn()):
            own = {"parentUuid": parent, "uuid": (parent := self._uuid()), "sessionId": self._id}
            own["timestamp"] = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(next(seconds)))
            yield row | own | {"cwd": "/srv/app", "gitBranch": "main", "isSidechain": False}

    def _turn(self) -> Iterator[Json]:
        prompt = {"role": "user", "content": f"Explain this and mend it: {self._text(150)}"}
        yield {"type": "user", "promptId": self._uuid(), "message": prompt}
        for _ in range(STEPS_PER_PROMPT):
            call = f"toolu_{self._dice.getrandbits(96):024x}"
            usage = {"input_tokens": 9, "output_tokens": 140, "cache_read_input_tokens": 41_000}
            reply = {"id": f"msg_{call[6:]}", "model": "claude-sonnet-4-5", "usage": usage}
            reply |= {"role": "assistant", "stop_reason": "tool_use"}
            use = {"type": "tool_use", "id": call} | self._call()
            for block in ({"type": "text", "text": self._text(120)}, use):
                yield {"type": "assistant", "message": reply | {"content": [block]}}
            output = self._text(600)
            if self._dice.random() < 0.02:
                output += f"\nDB_PASSWORD={self._dice.getrandbits(64):x}\n"
            result = {"type": "tool_result", "tool_use_id": call, "content": output}
            message = {"role": "user", "content": [result]}
            yield {"type": "user", "message": message, "toolUseResult": {"stdout": output}}

    def _call(self) -> Json:
        path = f"/srv/app/src/module_{self._dice.randrange(500)}.py"
        edit = {"old_string": self._text(120), "new_string": self._text(160)}
        name, given = self._dice.choice(
            [
                ("Read", {"file_path": path}),
                ("Bash", {"command": f"pytest -q {path}", "description": "Run its tests"}),
                ("Edit", {"file_path": path} | edit),
            ]
        )
        return {"name": name, "input": given}

    def _text(self, median: int) -> str:
        """Most are short, and a few are very long."""
        length = min(int(median * self._dice.lognormvariate(0, 1.2)) + 1, 30_000)
        start = self._dice.randrange(len(self._code) - length)
        return self._code[start : start + length]

    def _uuid(self) -> str:
        return str(UUID(int=self._dice.getrandbits(128), version=4))


def transcript(turns: int) -> Path:
    def make(folder: Path) -> None:
        with open(folder / "session.jsonl", "w") as file:
            file.writelines(json.dumps(row) + "\n" for row in Session().rows(turns))

    return inputs(f"transcript-{turns}", make) / "session.jsonl"


def measure(events: int) -> tuple[int, float, float]:
    """The events imported, the seconds taken, and the peak resident megabytes."""
    per_turn = 1 + 2 * STEPS_PER_PROMPT
    turns = max(round(events / per_turn), 1)
    command = [KORG, "import", "--json", transcript(turns)]
    with scratch() as project:
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE) as process:
            imported = json.load(process.stdout)["events"]
            peak = os.wait4(process.pid, 0)[2].ru_maxrss
        seconds = time.perf_counter() - began
    if imported != turns * per_turn:
        raise RuntimeError(f"{imported} of {turns * per_turn} events were imported")
    return imported, seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def rows(scale: float) -> Iterator[Row]:
    few, _, small = measure(round(EVENTS * scale / 10))
    events, seconds, large = measure(round(EVENTS * scale))
    yield Row(
        f"Import of {events:,} events, whole process",
        f"{events / seconds:,.0f} a second",
        "",
        f"{MIN_RATE:,} a second",
        events / seconds >= MIN_RATE,
    )
    yield Row(
        "The peak memory of its larger process",
        f"{large:.0f} MB",
        f"for {few:,} events: {small:.0f} MB",
        f"at most {MAX_GROWTH_MB} MB more",
        large - small <= MAX_GROWTH_MB,
    )

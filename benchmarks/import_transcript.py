"""Peak memory and speed of `korg import` as a Claude Code transcript grows.

    python benchmarks/import_transcript.py [--output-bytes N] [MEGABYTES ...]

A tool's output of more than 1,024 bytes becomes a blob, which is synced on its own. The time is
that of the whole command. Exits 1 if an event is missing or memory is not flat.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

MAX_GROWTH_MB = 10
STEPS_PER_PROMPT = 20


def turn(number: int, output_bytes: int) -> Iterator[dict[str, Any]]:
    yield {"type": "user", "promptId": f"p{number}", "message": {"content": f"Task {number}"}}
    for step in (f"{number}-{n}" for n in range(STEPS_PER_PROMPT)):
        use = {"type": "tool_use", "id": step, "name": "Bash", "input": {"command": f"cat {step}"}}
        message = {"id": step, "model": "m", "usage": {"input_tokens": 900, "output_tokens": 40}}
        for block in ({"type": "text", "text": "Reading the next file."}, use):
            yield {"type": "assistant", "message": message | {"content": [block]}}
        output = (f"line of file {step}\n" * output_bytes)[:output_bytes]
        result = {"type": "tool_result", "tool_use_id": step, "content": output}
        yield {"type": "user", "message": {"content": [result]}}


def write_transcript(path: Path, megabytes: float, output_bytes: int) -> int:
    """Returns the number of events that it holds."""
    common = {"sessionId": "benchmark", "timestamp": "2026-01-01T00:00:00.000Z"}
    with path.open("w") as file:
        for number in count(1):
            file.writelines(json.dumps(row | common) + "\n" for row in turn(number, output_bytes))
            if file.tell() >= megabytes * 1e6:
                break
    return number * (1 + 2 * STEPS_PER_PROMPT)


def measure(scratch: Path, path: Path) -> tuple[int, float, float]:
    """The events imported, the seconds taken, and the peak resident megabytes."""
    (project := scratch / "project").mkdir()
    command = [sys.executable, "-P", "-m", "korg", "import", "--json", str(path)]
    env, began = os.environ | {"KORG_HOME": str(scratch / "home")}, time.monotonic()
    with subprocess.Popen(command, cwd=project, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout
        events = json.load(process.stdout)["events"]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return events, time.monotonic() - began, peak / unit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="*", type=float, default=[20, 200])
    parser.add_argument("--output-bytes", type=int, default=500)
    options = parser.parse_args()
    peaks, complete = [], True
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "transcript.jsonl")
            expected = write_transcript(path, megabytes, options.output_bytes)
            events, seconds, peak = measure(Path(scratch), path)
        rate = f"{events / seconds:,.0f} a second"
        print(f"{megabytes:g} MB: {events:,} of {expected:,} events, {rate}, peak {peak:.0f} MB")
        peaks.append(peak)
        complete &= events == expected
    return 0 if complete and max(peaks) - min(peaks) <= MAX_GROWTH_MB else 1


if __name__ == "__main__":
    sys.exit(main())

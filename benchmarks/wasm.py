"""The check of the bundled Python sample in the WASM sandbox, from an empty cache.

The first figure is the compile, which happens once. The others are medians of seven, and each
includes setting the sandbox up and checking the compiled image. A start is a Python that does
nothing. The baseline is the same command without a sandbox. pytest loads no plugins.
"""

import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, duration, in_turns, scratch
from korg.runtime.commands import Runner
from korg.runtime.demo.sample import copy_sample
from korg.runtime.sandbox import backend_named

MAX_SECONDS = 1
# Each command, what it must print, and whether the target holds for it.
WORKS = (
    ("start of a check", "python -c 'print(6 * 7)'", "42", True),
    ("whole `unittest` check", "python -m unittest", "FAILED (failures=2)", True),
    ("whole `pytest` check", "python -m pytest -q", "2 failed", False),
)


def run(project: Path, sandbox: str | None, command: str, expected: str) -> None:
    with Runner(project, project, sandbox=sandbox) as runner:
        output = runner.run(command, 120).output
    assert expected in output, output


def rows(scale: float) -> Iterator[Row]:
    """The sample has one size, so `scale` sets the number of runs."""
    with scratch() as folder:
        copy_sample("python", project := folder / "project")
        os.environ |= {"VIRTUAL_ENV": sys.prefix, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        began = time.perf_counter()
        backend_named("wasm").ready()
        yield Row(
            "WASM sandbox: compile, once", duration(time.perf_counter() - began), "", "", None
        )
        for work, command, expected, has_target in WORKS:
            both = (partial(run, project, name, command, expected) for name in ("wasm", None))
            confined, plain = in_turns(*both, runs=max(round(7 * scale), 1))
            yield Row(
                f"WASM sandbox: {work} on the sample",
                duration(confined),
                f"Unconfined: {duration(plain)}",
                f"under {MAX_SECONDS} s" if has_target else "",
                confined < MAX_SECONDS if has_target else None,
            )

"""Running benchmarks by name."""

import importlib
import os
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

from benchmarks import table
from benchmarks.harness import INPUTS, Row, inputs, scratch


def measure_all(names: Iterable[str], scale: float) -> list[Row]:
    """Each has a process of its own, so that none inherits another's memory or imports."""
    with (
        patch.dict(os.environ, {INPUTS: str(inputs("."))}),
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        return [row for name in names for row in pool.submit(measure, name, scale).result()]


def measure(name: str, scale: float) -> list[Row]:
    began, rows = time.perf_counter(), []
    with scratch():
        for row in importlib.import_module(f"benchmarks.{name}").rows(scale):
            print(table.line(row), flush=True)
            rows.append(row)
    print(f"{name} took {time.perf_counter() - began:.0f} s", file=sys.stderr, flush=True)
    return rows

"""What the benchmarks share: a row of results, fair timing, scratch homes and generated inputs."""

import fcntl
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

INPUTS, JJ = "KORG_BENCH_INPUTS", "KORG_BENCH_JJ"
# The installed command, as users start it.
KORG = str(Path(sys.executable).with_name("korg"))
# The user's own settings must not reach a measurement, and an installed korg has its bytecode.
_UNSET = ("KORG_", "GIT_", "XDG_CONFIG_HOME", "PYTHONDONTWRITEBYTECODE")


class Row(NamedTuple):
    work: str
    result: str
    baseline: str
    target: str
    # Computed from the measurements. None where there is no target.
    met: bool | None


def in_turns(
    *works: Callable[[], object], runs: int = 7, before: Callable[[], object] = lambda: None
) -> list[float]:
    """The median seconds of each work. They take turns, so that each meets the same load.

    A first round warms the caches and is not counted. `before` runs ahead of every call, untimed.
    """
    times: list[list[float]] = [[] for _ in works]
    for _ in range(runs + 1):
        for work, taken in zip(works, times, strict=True):
            before()
            began = time.perf_counter()
            work()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def run(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    """What the command prints. One that fails is no measurement, so it ends the benchmark."""
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command} exited {done.returncode}: {done.stderr.decode()}")
    return done.stdout


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 2}f} ms"


@contextmanager
def scratch(korg_home: Path | None = None) -> Iterator[Path]:
    """An empty folder to work in, with HOME and KORG_HOME beside it for as long as it lasts.

    `korg_home` names a home to use instead: that of a generated input.
    """
    with tempfile.TemporaryDirectory(prefix="korg-bench-") as top:
        home, work = Path(top, "home"), Path(top, "work")
        home.mkdir()
        work.mkdir()
        kept = {
            k: v for k, v in os.environ.items() if k in (INPUTS, JJ) or not k.startswith(_UNSET)
        }
        homes = {"HOME": str(home), "KORG_HOME": str(korg_home or home / ".korg")}
        with patch.dict(os.environ, kept | homes, clear=True):
            yield work


def inputs(name: str, make: Callable[[Path], object] | None = None) -> Path:
    """The folder for one generated input, kept under $KORG_BENCH_INPUTS if that is set.

    `make` fills it, unless an earlier `make` has run to its end. The name must say the size.
    """
    top = Path(os.environ.get(INPUTS) or _temporary().name).resolve()
    folder, made = top / name, top / f"{name}.made"
    folder.mkdir(parents=True, exist_ok=True)
    if make:
        with open(top / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (made.exists() and any(folder.iterdir())):
                made.unlink(missing_ok=True)
                shutil.rmtree(folder)
                folder.mkdir()
                make(folder)
                made.touch()
    return folder


@cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="korg-inputs-")

"""What a Dask worker's machine gives korg's tasks: a project's environment, keys and room."""

import asyncio
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Worker

from korg.errors import KorgError
from korg.runtime.cluster.exchange import Exchange, Parcel
from korg.settings import Settings, load_settings
from korg.workspace.git.checkout import remove_all
from korg.workspace.objects.store import Store

PROJECT_VARIABLE = "KORG_WORKER_PROJECT"
_STALE_SECONDS = 3600


@dataclass(frozen=True)
class Host:
    # The folder whose virtualenv, node_modules and the like the worktrees borrow.
    project: Path
    settings: Settings


# By address: the workers of `--cluster local`, which live in their leader's process.
OWN_WORKERS: dict[str, Host] = {}


def host_of(worker: Worker, empty: Path) -> Host:
    """`empty` stands in for the project where the machine has no copy of it."""
    if host := OWN_WORKERS.get(worker.address):
        return host
    project = Path(os.environ.get(PROJECT_VARIABLE) or empty).resolve()
    if not project.is_dir():
        raise KorgError(
            f"{PROJECT_VARIABLE} names {project}, which is no folder.",
            "Set it to a checkout of the project on that machine, or unset it.",
        )
    return Host(project, load_settings(project))


@contextmanager
def run_folder(worker: Worker, run: str) -> Iterator[Path]:
    """Shared by a run's tasks. What a killed leader left goes when a later task comes."""
    top = Path(worker.local_directory, "korg").resolve()
    for other in top.glob("*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _STALE_SECONDS:
                with _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    remove_all(other)
    (top / run).mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(top / run, fcntl.LOCK_SH):
        yield top / run


def store_with_base(folder: Path, base: str, fetch: Callable[[], Parcel]) -> Store:
    """Of a worker's tasks only the first fetches the base, and the others wait for it."""
    (path := folder / "store").mkdir(exist_ok=True)
    with _locked(path, fcntl.LOCK_EX):
        store = Store.create(path)
        if not (folder / base).exists():
            Exchange(store).unpack(fetch())
            (folder / base).touch()
    return store


async def forget_run(run: str, dask_worker: Worker) -> None:
    """For `Client.run`, which calls it on the worker's event loop."""
    await asyncio.to_thread(remove_all, Path(dask_worker.local_directory, "korg", run))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)

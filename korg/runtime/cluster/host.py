"""Gives a task a project's environment, keys and disk space on the Dask worker's machine.

With `--cluster local`, the scheduler and workers run in the leader's process, and end with it.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dask.config
from distributed import LocalCluster, Worker

from korg.errors import KorgError
from korg.runtime.cluster.exchange import TreeExchange, TreePack
from korg.runtime.commands import new_scratch
from korg.settings import Settings, load_settings
from korg.workspace.git import remove_all
from korg.workspace.objects import Store

PROJECT_VARIABLE = "KORG_WORKER_PROJECT"
_STALE_SECONDS = 3600
_ANY_PORT = "127.0.0.1:0"


@dataclass(frozen=True)
class Host:
    # The folder whose virtualenv, node_modules and the like the worktrees borrow.
    project: Path
    settings: Settings


# By address: the workers of `--cluster local`, which live in their leader's process.
OWN_WORKERS: dict[str, Host] = {}


def host_of(worker: Worker, empty: Path) -> Host:
    """The worker's project and settings. `empty` stands in for a project that it lacks."""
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
    """The folder that a run's tasks share. Stale folders of other runs are removed."""
    top = Path(worker.local_directory, "korg").resolve()
    for other in top.glob("*"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _STALE_SECONDS:
                with _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    remove_all(other)
    (top / run).mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(top / run, fcntl.LOCK_SH):
        yield top / run


def store_with_base(folder: Path, base: str, fetch: Callable[[], TreePack]) -> Store:
    """The store that a run's tasks share. The first task fetches the base; the others wait."""
    (path := folder / "store").mkdir(exist_ok=True)
    with _locked(path, fcntl.LOCK_EX):
        store = Store.create(path)
        if not (folder / base).exists():
            TreeExchange(store).unpack(fetch())
            (folder / base).touch()
    return store


async def forget_run(run: str, dask_worker: Worker) -> None:
    """Remove a run's folder. `Client.run` calls this on the worker's event loop."""
    await asyncio.to_thread(remove_all, Path(dask_worker.local_directory, "korg", run))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def local_cluster(workers: int, host: Host, scratch_owner: Path) -> Iterator[LocalCluster]:
    """Start a cluster here. It uses TLS even on loopback, as whoever reaches it can run code."""
    with (
        # It holds a copy of the code. If this run is killed, the next finds it by its owner.
        new_scratch(scratch_owner) as folder,
        dask.config.set(temporary_directory=folder),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tls://",
            security=True,
            memory_limit=0,
            silence_logs=False,
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": _ANY_PORT},
        ) as cluster,
    ):
        # Each serves status pages, even without a dashboard.
        for server in (cluster.scheduler, *cluster.workers.values()):
            cluster.loop.add_callback(server.http_server.stop)
        addresses = [worker.address for worker in cluster.workers.values()]
        OWN_WORKERS.update(dict.fromkeys(addresses, host))
        try:
            yield cluster
        finally:
            for address in addresses:
                del OWN_WORKERS[address]

"""Connects a run to a Dask cluster, and submits its tasks.

With `--cluster local`, the scheduler and workers run in the leader's process, and end with it.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar
from uuid import uuid4

import dask.config
from distributed import Client, Future, LocalCluster

from korg import __version__
from korg.errors import KorgError
from korg.policy import Rules
from korg.runtime.cluster.channel import Closed
from korg.runtime.cluster.mirror import BaseTree
from korg.runtime.cluster.task import OWN_WORKERS, Host, forget_run, work
from korg.runtime.commands import new_scratch
from korg.runtime.leader import Leader, Stopped
from korg.text import one_line
from korg.workspace.ignore import Include

T = TypeVar("T")

_ANY_PORT = "127.0.0.1:0"
_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 5
_SLOWEST_BYTES_PER_SECOND = 100_000
_TLS_HINT = "For tls://, set Dask's `distributed.comm.tls`; see docs/use-several-machines.md."


def call_within(
    seconds: float, call: Callable[[], T], watch: Callable[[], None] = lambda: None
) -> T:
    """Make a call with a time limit, as Dask's wait for a frozen peer. Raises TimeoutError."""
    outcome: futures.Future[T] = futures.Future()

    def make() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=make, daemon=True).start()
    for _ in range(round(seconds / _POLL_SECONDS) + 1):
        if futures.wait([outcome], _POLL_SECONDS).done:
            return outcome.result()
        watch()
    raise TimeoutError(f"no answer in {seconds:.0f} s")


@contextmanager
def connect(
    leader: Leader, address: str, local_workers: int, scratch_owner: Path
) -> Iterator["Cluster"]:
    # Dask logs with tracebacks what korg reports in a sentence.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    with ExitStack() as stack:
        target: object = address
        if address == "local":
            host = Host(leader.project.root, leader.settings)
            target = stack.enter_context(local_cluster(local_workers, host, scratch_owner))
        seconds = min(_CONNECT_SECONDS, leader.settings.resilience.silence_seconds)
        try:
            opening = partial(Client, target, timeout=seconds, set_as_default=False)
            client = call_within(2 * seconds + 1, opening, leader.raise_if_stopped)
        except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
            raise KorgError(
                f"Cannot connect to a Dask scheduler at {address}: {_cause(error)}",
                f"Check the address, and that `dask scheduler` runs there. {_TLS_HINT}",
            ) from None
        cluster = Cluster(leader, client, address)
        stack.callback(cluster.close)
        cluster.check_versions()
        yield cluster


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


class Cluster:
    """A connection to a scheduler. It is safe to use from several threads."""

    def __init__(self, leader: Leader, client: Client, address: str) -> None:
        self.leader, self.client, self._address = leader, client, address
        private = Include(leader.settings.snapshot.include)
        rules = Rules(leader.settings.policy, leader.project.root)
        self.base = BaseTree(leader.store, leader.base, private, rules)
        # Workers that were lost once get work only if there is no other.
        self.suspects: set[str] = set()
        self._run = uuid4().hex
        self._patience = leader.settings.resilience.silence_seconds
        self._warned: set[str] = set()

    def reach(self, call: Callable[[], T], size: int = 0) -> T:
        """Make a call to the scheduler, which sends `size` bytes."""
        try:
            seconds = self._patience + size / _SLOWEST_BYTES_PER_SECOND
            return call_within(seconds, call, self.leader.raise_if_stopped)
        except (Stopped, Closed):
            raise
        except Exception as error:  # A client that has lost its scheduler fails in many ways.
            why = _cause(error) if self.client.status == "running" else "the connection is lost."
            raise KorgError(
                f"The cluster at {self._address} does not answer: {why}",
                "`korg resume` goes on, with or without --cluster.",
            ) from None

    def workers(self) -> dict[str, int]:
        """The number of threads by address. It waits a while, as a cluster may be starting."""
        for _ in range(round(self._patience / _POLL_SECONDS / 5) + 1):
            threads: dict[str, int] = self.reach(self.client.nthreads)
            if threads:
                return threads
            self.warn_once(f"Waiting up to {self._patience:g} s for a worker to join the cluster.")
            self.leader.pause(5 * _POLL_SECONDS)
        raise KorgError(
            f"The cluster at {self._address} has no workers.",
            f"Start one with `dask worker {self._address}`, then `korg resume --cluster` goes on.",
        )

    def check_versions(self) -> None:
        """Refuse a cluster whose workers or scheduler lack this version of korg."""
        question = resolve_name, "korg:__version__"

        def ask() -> dict[str, object]:
            answers = self.client.run(*question, on_error="return")
            found = {f"The worker at {address}": answer for address, answer in answers.items()}
            try:
                return found | {"The scheduler": self.client.run_on_scheduler(*question)}
            except ImportError as error:
                return found | {"The scheduler": error}

        self.workers()
        for who, answer in self.reach(ask).items():
            # A worker that has just left cannot be reached, and gets no work.
            if answer != __version__ and not isinstance(answer, OSError):
                has = f"korg {one_line(answer, 40)}" if isinstance(answer, str) else "no korg"
                raise KorgError(
                    f"{one_line(who, 100)} has {has}, and this is korg {__version__}.",
                    f"There, in a clone of korg {__version__}, run: pip install '.[cluster]'",
                )

    def submit(self, key: str) -> "Future[None]":
        sound = sorted(set(self.workers()) - self.suspects) if self.suspects else []
        wishes = {"workers": sound, "allow_other_workers": True} if sound else {}
        submit = partial(self.client.submit, work, self._run, key, __version__, key=key, **wishes)
        future: Future[None] = self.reach(submit)
        return future

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.leader.recorder.warn(text)

    def close(self) -> None:
        """Clean up and ignore failures, which must not hide how the run ended."""
        forget = partial(self.client.run, forget_run, self._run, on_error="ignore")
        for step in (forget, self.client.close):
            with suppress(Exception):
                call_within(_CLOSE_SECONDS, step)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{one_line(str(error) or type(error).__name__, 200).removesuffix('.')}."

"""The task that runs on a Dask worker: it starts an ordinary worker, and relays its messages.

The project's environment, the keys and the disk space come from the Dask worker's own machine.
"""

import asyncio
import fcntl
import os
import pickle
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import Worker, get_client, get_worker
from msgspec import Struct

import korg
from korg.errors import KorgError
from korg.ledger import clock
from korg.runtime.cluster.channel import (
    Channel,
    Closed,
    Lost,
    NeedsBase,
    NeedsPart,
    Part,
    Placed,
    Response,
    TaskMessage,
    Ticket,
    encode,
)
from korg.runtime.cluster.credentials import with_own_keys
from korg.runtime.cluster.exchange import BadPack, TreeExchange, TreePack
from korg.runtime.commands import remove_scratch
from korg.runtime.leader import unwatched
from korg.runtime.loop import WRITING
from korg.runtime.protocol import (
    HEARTBEAT_SECONDS,
    PERSONAS,
    Broken,
    Heartbeat,
    LeaderMessage,
    Outcome,
    Stop,
    Using,
    WorkerMessage,
)
from korg.runtime.providers import is_model, validate_model
from korg.runtime.sandbox import choose_sandbox, confinement, usual_obstacle
from korg.runtime.worker import Launcher, WorkerLost, WorkerProcess
from korg.settings import Settings, load_settings
from korg.workspace.git import remove_all
from korg.workspace.objects import Store
from korg.workspace.worktrees import Worktree, Worktrees, reset

PROJECT_VARIABLE = "KORG_WORKER_PROJECT"
_STALE_SECONDS = 3600


class Host(Struct, frozen=True):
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


def store_with_base(folder: Path, base: str, link: "_Link") -> Store:
    """The store that a run's tasks share. The first task fetches the base; the others wait."""
    (path := folder / "store").mkdir(exist_ok=True)
    with _locked(path, fcntl.LOCK_EX):
        store = Store.create(path)
        if not (folder / base).exists():
            TreeExchange(store).unpack(link.ask(NeedsBase()), lambda: link.next_part(of_base=True))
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


_POLL_SECONDS = 0.1


def work(run: str, name: str, version: str) -> None:
    """Do one job. If Dask starts the task again after a crash, it finds no ticket and ends."""
    with closing(Channel(get_client(), name, "task")) as channel, suppress(Closed):
        if ticket := channel.claim():
            channel.listen()
            link, over = _Link(channel, name), threading.Event()
            threading.Thread(target=link.send_heartbeats, args=[over], daemon=True).start()
            try:
                ending = _attempt(link, run, version, ticket)
            finally:
                over.set()
            link.send(ending)
        channel.send(None)


def _attempt(link: "_Link", run: str, version: str, ticket: bytes) -> TaskMessage:
    try:
        if version != korg.__version__:
            raise KorgError(
                f"It has korg {korg.__version__}, and the leader {version}.",
                "Install the leader's version there.",
            )
        return _serve(link, run, pickle.loads(ticket))
    except WorkerLost as lost:
        return Lost(lost.message)
    except KorgError as error:
        return Broken(error.message, error.hint)
    except (Closed, BadPack, OSError, MemoryError) as error:
        return Lost(f"The task failed: {type(error).__name__}: {error}")
    except Exception as error:
        return Broken.by_bug(error)


def _serve(link: "_Link", run: str, ticket: Ticket) -> Stop:
    given, worker = ticket.assignment, get_worker()
    with ExitStack() as stack:
        shared = stack.enter_context(run_folder(worker, run))
        own = Path(tempfile.mkdtemp(dir=shared))
        stack.callback(remove_all, own)
        stack.callback(remove_scratch, own)
        (own / "project").mkdir()
        host = host_of(worker, own / "project")
        # A worker may lack the project. If the leader took WASM for it, any back end suits it.
        judged = None if given.sandbox == "wasm" else host.project
        sandbox = choose_sandbox(given.settings.policy, judged, given.check, given.client)
        # A leader that has no sandbox itself has settled that with the user.
        has_model = any(is_model(given.settings, persona) for persona in PERSONAS.values())
        if has_model and given.sandbox and not sandbox:
            reason, fix = usual_obstacle()
            raise KorgError(
                f"No sandbox works on the worker {worker.address}, so it runs no command of a "
                f"model's. {reason}",
                f'{fix} To run unconfined, set `sandbox = "off"` under [policy] on the leader.',
            )
        link.send(Placed(worker.address, sandbox, confinement(sandbox).gaps or ()))
        settings = with_own_keys(given.settings, host.settings)
        validate_model(settings, given.persona)
        store = store_with_base(shared, ticket.base, link)
        exchange = TreeExchange(store)
        exchange.share(ticket.base)
        exchange.unpack(ticket.start, link.next_part)
        folder = Worktrees(own, store).add(given.folder.name, ticket.start.tree, host.project)
        folder.obey(ticket.ignore)
        folder.ignore(unwatched(host.project))
        assignment = replace(
            given,
            project=host.project,
            folder=folder.root,
            sandbox=sandbox,
            settings=settings,
            scratch_owner=own,
            packages=None,
        )
        silence = settings.resilience.silence_seconds
        with WorkerProcess(silence, link.watch, _launcher(silence)) as process:
            return process.serve(assignment, _Relay(link, folder, exchange).answer)


@cache
def _launcher(silence_seconds: float) -> Launcher:
    """The launcher for all tasks on this Dask worker. Its process ends with the worker's."""
    return Launcher(silence_seconds, http=True)


class _Relay:
    """Passes messages on with the folder's changes. The worker waits, so its files are at rest."""

    def __init__(self, link: "_Link", folder: Worktree, exchange: TreeExchange) -> None:
        self._link, self._folder, self._exchange = link, folder, exchange
        self._writing = False

    def answer(self, report: WorkerMessage) -> LeaderMessage:
        packed = None
        if isinstance(report, Using):
            self._writing = report.tool in WRITING
        elif isinstance(report, Outcome) and self._writing:
            packed = self._exchange.pack(self._folder.snapshot().tree)
        response: Response | NeedsPart = self._link.ask(report, packed)
        while isinstance(response, NeedsPart):
            assert packed
            response = self._link.ask(Part(), packed._replace(pack=self._exchange.next_part()))
        if response.packed:
            self._exchange.unpack(response.packed, self._link.next_part)
            reset(self._folder, response.packed.tree)
        return response.word


class _Link:
    def __init__(self, channel: Channel, key: str) -> None:
        self._channel, self._key, self._worker = channel, key, get_worker()
        self._tick = clock.Tick()
        self._sending = threading.Lock()
        self._waiting = False

    def send(self, message: TaskMessage, packed: TreePack | None = None) -> None:
        with self._sending:
            self._tick = self._tick.next(clock.now())
            self._channel.send(encode(message, self._tick, packed))

    def ask(self, message: TaskMessage, packed: TreePack | None = None) -> Any:
        """Send, and wait for the answer. That may take days, as the leader may ask its user."""
        self.send(message, packed)
        self._waiting = True
        while (data := self._channel.receive(_POLL_SECONDS)) is None:
            self._check_wanted()
        self._waiting = False
        return pickle.loads(data)

    def next_part(self, *, of_base: bool = False) -> bytes:
        part: bytes = self.ask(NeedsPart(of_base))
        return part

    def watch(self) -> None:
        """Raise `Closed` if the leader has ended the channel or Dask has cancelled the task."""
        self._channel.receive(0)
        self._check_wanted()

    def send_heartbeats(self, over: threading.Event) -> None:
        with suppress(Closed):
            while not over.wait(HEARTBEAT_SECONDS):
                if not self._waiting:
                    self.send(Heartbeat())

    def _check_wanted(self) -> None:
        """Dask cancels the tasks of a client that has died, but cannot stop their threads."""
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state != "executing":
            raise Closed("was cancelled")

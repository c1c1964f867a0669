"""The task that runs on a Dask worker: it starts an ordinary worker, and relays its messages."""

import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import get_client, get_worker

import korg
from korg.errors import KorgError
from korg.ledger import clock
from korg.runtime.cluster.channel import (
    Channel,
    Closed,
    Lost,
    NeedsBase,
    Placed,
    Response,
    TaskMessage,
    Ticket,
    encode,
)
from korg.runtime.cluster.credentials import with_own_keys
from korg.runtime.cluster.exchange import BadPack, TreeExchange, TreePack
from korg.runtime.cluster.host import host_of, run_folder, store_with_base
from korg.runtime.commands import remove_scratch
from korg.runtime.leader import unwatched
from korg.runtime.loop import WRITING
from korg.runtime.protocol import (
    HEARTBEAT_SECONDS,
    Broken,
    Done,
    Heartbeat,
    LeaderMessage,
    Stop,
    Used,
    Using,
    WorkerMessage,
)
from korg.runtime.providers import validate_model
from korg.runtime.sandbox import should_confine
from korg.runtime.worker import Launcher, WorkerLost, WorkerProcess
from korg.workspace.git import remove_all
from korg.workspace.worktrees import Worktree, Worktrees, reset

_POLL_SECONDS = 0.1


def work(run: str, name: str, version: str) -> None:
    """Do one job. If Dask starts the task again after a crash, it finds no ticket and ends."""
    with closing(Channel(get_client(), name, "task")) as channel, suppress(Closed):
        if ticket := channel.claim():
            channel.listen()
            link = _Link(channel, name)
            with link.sending_heartbeats():
                ending = _attempt(link, run, version, ticket)
            link.send(ending)
        channel.send(None)


def _attempt(link: "_Link", run: str, version: str, ticket: bytes) -> TaskMessage:
    try:
        if version != korg.__version__:
            raise KorgError(
                f"It has korg {korg.__version__}, and the leader {version}.",
                "Install the leader's version there.",
            )
        return Done(_serve(link, run, pickle.loads(ticket)))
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
    confine = should_confine(given.settings.policy)
    link.send(Placed(worker.address, confine))
    with ExitStack() as stack:
        shared = stack.enter_context(run_folder(worker, run))
        own = Path(tempfile.mkdtemp(dir=shared))
        stack.callback(remove_all, own)
        stack.callback(remove_scratch, own)
        (own / "project").mkdir()
        host = host_of(worker, own / "project")
        settings = with_own_keys(given.settings, host.settings)
        validate_model(settings, given.persona)
        store = store_with_base(shared, ticket.base, lambda: link.ask(NeedsBase()))
        exchange = TreeExchange(store)
        exchange.assume(ticket.base)
        exchange.unpack(ticket.start)
        folder = Worktrees(own, store).add(given.folder.name, ticket.start.tree, host.project)
        folder.obey(ticket.ignore)
        folder.ignore(unwatched(host.project))
        assignment = replace(
            given,
            project=host.project,
            folder=folder.root,
            confine=confine,
            settings=settings,
            scratch_owner=own,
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
        elif isinstance(report, Used) and self._writing:
            packed = self._exchange.pack(self._folder.snapshot().tree)
        response: Response = self._link.ask(report, packed)
        if response.packed:
            self._exchange.unpack(response.packed)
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

    def watch(self) -> None:
        """Raise `Closed` if the leader has ended the channel or Dask has cancelled the task."""
        self._channel.receive(0)
        self._check_wanted()

    @contextmanager
    def sending_heartbeats(self) -> Iterator[None]:
        over = threading.Event()

        def beat() -> None:
            with suppress(Closed):
                while not over.wait(HEARTBEAT_SECONDS):
                    if not self._waiting:
                        self.send(Heartbeat())

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _check_wanted(self) -> None:
        """Dask cancels the tasks of a client that has died, but cannot stop their threads."""
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state != "executing":
            raise Closed("was cancelled")

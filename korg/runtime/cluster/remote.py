"""Starts a worker on a cluster for the leader, exchanges messages with it, and ends it."""

import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self
from uuid import uuid4

from distributed import Future

from korg.errors import KorgError
from korg.history.events import CLIENT, WorkerPlaced
from korg.history.record import EventContext
from korg.ledger import clock
from korg.ledger.confinement import Confinement
from korg.ledger.secret_values import NO_VALUES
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
    decode,
)
from korg.runtime.cluster.connection import Cluster, call_within
from korg.runtime.cluster.credentials import for_travel, job_for_travel
from korg.runtime.cluster.exchange import BadPack, TreeExchange, TreePack
from korg.runtime.cluster.mirror import RemoteFolder
from korg.runtime.leader import denial, with_denial
from korg.runtime.protocol import (
    Assignment,
    Broken,
    ClientMessage,
    Go,
    Heartbeat,
    LeaderMessage,
    Outcome,
    Stop,
    Using,
    WorkerMessage,
)
from korg.runtime.worker import WorkerLost
from korg.text import one_line
from korg.workspace.worktrees import Worktree

_POLL_SECONDS = 0.1
_POLLS_PER_ROLL_CALL = 20
_EXIT_SECONDS = 8


class RemoteWorker:
    """After each step, `folder` is made like the remote one, and `where.clock` takes its time."""

    def __init__(self, cluster: Cluster, folder: Worktree, where: EventContext) -> None:
        self._cluster, self._leader, self._where = cluster, cluster.leader, where
        self._mirror = RemoteFolder(folder, cluster.base)
        self._base = TreeExchange(folder.store)
        self._name = f"korg-{uuid4().hex}"
        self._address: str | None = None
        self._tick = clock.Tick()
        self._responsive = True
        self._future: Future[None] | None = None
        # The tool that the worker was allowed to use, and is using.
        self._using: str | None = None

    def __enter__(self) -> Self:
        cluster = self._cluster
        self._channel = cluster.reach(lambda: Channel(cluster.client, self._name, "leader"))
        self._channel.listen()
        return self

    def __exit__(self, *_: object) -> None:
        """Afterwards the task has ended, unless its machine is out of reach."""
        with suppress(Exception):
            call_within(2 * _EXIT_SECONDS, self._end)

    def serve(
        self, assignment: Assignment, answer: Callable[[WorkerMessage], LeaderMessage]
    ) -> Stop:
        try:
            self._submit(assignment)
            while True:
                message, packed = self._receive()
                match message:
                    case Stop() if not self._using:
                        return message
                    case Broken(text, hint):
                        raise KorgError(f"{self._who}: {text}", hint)
                    case Lost(reason):
                        raise self._failed(reason)
                    case Placed():
                        self._place(message)
                    case NeedsBase():
                        self._send(self._base.pack(self._cluster.base.tree))
                    case NeedsPart(of_base):
                        self._send((self._base if of_base else self._mirror).next_part())
                    case Heartbeat():
                        pass
                    case _:
                        self._send(self._respond(message, packed, answer))
        except Closed as closed:
            raise self._lost(str(closed)) from None
        except BadPack as error:
            raise self._lost(f"sent files that were refused: {error}") from None

    def _submit(self, assignment: Assignment) -> None:
        settings = for_travel(assignment.settings, assignment.project)
        job = job_for_travel(assignment.job, assignment.settings)
        assignment = replace(assignment, job=job, settings=settings, cache=None, secrets=NO_VALUES)
        start, rules = self._mirror.outgoing(), self._mirror.folder.surroundings().rules
        assert start
        ticket = pickle.dumps(Ticket(assignment, self._cluster.base.tree, start, rules))
        self._cluster.reach(lambda: self._channel.offer(ticket))
        self._future = self._cluster.submit(self._name)

    def _respond(
        self,
        report: TaskMessage,
        packed: TreePack | None,
        answer: Callable[[WorkerMessage], LeaderMessage],
    ) -> Response:
        if isinstance(report, ClientMessage):
            in_turn = self._using == CLIENT
        else:
            in_turn = isinstance(report, Outcome) == (self._using is not None)
        if not (in_turn and isinstance(report, WorkerMessage)):
            raise self._lost("spoke out of turn")
        if isinstance(report, Outcome):
            tool, self._using = self._using, None
            if packed and (touched := self._mirror.take(packed, self._next_part)):
                report = _taken_back(tool, report, touched)
        word = answer(report)
        if isinstance(report, Using) and isinstance(word, Go):
            self._using = report.tool
        # An outside agent goes on writing while it reports.
        changed = None if isinstance(report, ClientMessage) else self._mirror.outgoing()
        return Response(word, changed)

    def _next_part(self) -> bytes:
        self._send(NeedsPart())
        while True:
            match self._receive():
                case Part(), TreePack(_, part):
                    return part
                case Heartbeat(), _:
                    pass
                case Lost(reason) | Broken(reason), _:
                    raise self._failed(reason)
                case _:
                    raise self._lost("spoke out of turn")

    def _place(self, placed: Placed) -> None:
        self._address = placed.address
        skew = self._tick.ahead_of(clock.now())
        used = Confinement(placed.sandbox, placed.gaps)
        body = WorkerPlaced(placed.address, placed.sandbox is not None, skew, used.as_json())
        self._leader.recorder.record(body, self._where)
        if abs(skew) > clock.MAX_SKEW_MS:
            way = "ahead" if skew > 0 else "behind"
            self._cluster.warn_once(f"{self._who} has a clock that is far {way}; it is not used.")

    def _send(self, message: object) -> None:
        data = pickle.dumps(message)
        self._cluster.reach(lambda: self._channel.send(data), len(data))

    def _receive(self) -> tuple[TaskMessage, TreePack | None]:
        silence, polls = self._leader.settings.resilience.silence_seconds, 0
        self._leader.raise_if_stopped()
        while (data := self._channel.receive(_POLL_SECONDS)) is None:
            self._leader.raise_if_stopped()
            polls += 1
            if self._future and self._future.status in ("error", "cancelled"):
                raise self._lost("was given up by the scheduler")
            # A task that has not begun waits its turn, for as long as there are workers.
            if polls % _POLLS_PER_ROLL_CALL == 0:
                present = self._cluster.workers()
                if self._address and self._address not in present:
                    self._responsive = False
                    raise self._lost("left the cluster")
            if self._address and polls * _POLL_SECONDS > silence:
                self._responsive = False
                raise self._lost(f"was silent for {silence:g} s")
        try:
            message, tick, packed = decode(data)
        except ValueError as error:
            raise self._lost(f"sent what korg cannot read: {one_line(str(error), 100)}") from None
        assert self._where.clock
        self._where.clock.tick = self._tick = tick
        return message, packed

    def _end(self) -> None:
        try:
            begun = not self._channel.claim()
            self._channel.send(None)
            if self._future and begun and self._responsive:
                self._channel.await_end(_EXIT_SECONDS)
                # Until the scheduler knows, it would put the next task behind another.
                deadline = time.monotonic() + 1
                while not self._future.done() and time.monotonic() < deadline:
                    time.sleep(0.005)
        finally:
            if self._future:
                self._future.release()
            self._channel.close()

    @property
    def _who(self) -> str:
        return f"The worker at {one_line(self._address, 80)}" if self._address else "A worker"

    def _failed(self, reason: str) -> WorkerLost:
        return self._lost(f"failed. {one_line(reason, 300).removesuffix('.')}")

    def _lost(self, how: str) -> WorkerLost:
        if self._address:
            self._cluster.suspects.add(self._address)
        return WorkerLost(f"{self._who} {how}.")


def _taken_back(tool: str | None, outcome: Outcome, private: list[str]) -> Outcome:
    """The outcome of a step that touched private files. A check keeps its verdict."""
    denied = denial(
        f"This machine has only an empty stand-in for the private {', '.join(private)}, which"
        " cannot be changed, moved or copied. korg put back all that this step changed."
    )
    return with_denial(outcome, denied, keep_success=tool in ("check", "try_edit"))

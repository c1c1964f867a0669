"""Carries messages between a leader and one task on a Dask worker, over Dask's queues.

The leader's messages are pickled, like any Dask task. A task's are JSON, checked against types.
"""

import json
import queue
import threading
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args

from distributed import Client, Queue
from msgspec import Meta, Struct, ValidationError, convert, to_builtins

from korg.ledger.clock import Tick
from korg.runtime.cluster.exchange import TreePack
from korg.runtime.protocol import Assignment, Broken, Heartbeat, LeaderMessage, Stop, WorkerMessage
from korg.workspace.ignore import IgnoreRules

_CLOSE_SECONDS = 2


# From the leader.


class Ticket(Struct, frozen=True):
    """A task's assignment. Only one run of the task gets it, however often Dask starts it."""

    assignment: Assignment
    base: str
    # What the worktree holds, on top of the base.
    start: TreePack
    ignore: IgnoreRules


class Response(Struct, frozen=True):
    word: LeaderMessage
    # The folder, if the leader has changed it.
    packed: TreePack | None


# From either side.


class NeedsPart(Struct, frozen=True):
    """Asks for the next part of a pack: that of the base, or else that of the folder."""

    of_base: bool = False


# From the task.


class Placed(Struct, frozen=True):
    address: Annotated[str, Meta(max_length=300)]
    sandbox: Annotated[str, Meta(max_length=40)] | None
    gaps: Annotated[tuple[Annotated[str, Meta(max_length=1000)], ...], Meta(max_length=30)]


class NeedsBase(Struct, frozen=True):
    """The task asks for the tree that the run starts from."""


class Part(Struct, frozen=True):
    """Answers `NeedsPart`. The bytes travel beside it, as the first part does."""


class Lost(Struct, frozen=True):
    """The worker failed in a way that another try may not."""

    reason: str


TaskMessage = (
    WorkerMessage | Placed | NeedsBase | NeedsPart | Part | Heartbeat | Stop | Broken | Lost
)

_TYPES = {kind.__name__: kind for kind in get_args(TaskMessage)}
_Count = Annotated[int, Meta(ge=0, lt=2**48)]
_Header = tuple[str, dict[str, Any], tuple[_Count, _Count], str | None]


def encode(message: TaskMessage, tick: Tick, packed: TreePack | None = None) -> bytes:
    header = type(message).__name__, to_builtins(message), tick, packed and packed.tree
    return b"%s\n%s" % (json.dumps(header).encode(), packed.pack if packed else b"")


def decode(data: bytes) -> tuple[TaskMessage, Tick, TreePack | None]:
    """Raises ValueError."""
    line, _, pack = data.partition(b"\n")
    try:
        name, fields, tick, tree = convert(json.loads(line), _Header)
        message = convert(fields, _TYPES[name])
    except (KeyError, RecursionError, ValidationError) as error:
        raise ValueError(str(error)) from None
    return message, Tick(*tick), None if tree is None else TreePack(tree, pack)


class Closed(Exception):
    """The other side has left, or the scheduler is out of reach."""


class Channel:
    """One end of a pair of queues. Sending None closes it."""

    def __init__(self, client: Client, name: str, side: Literal["leader", "task"]) -> None:
        other = "task" if side == "leader" else "leader"
        self._tickets, self._inbox, self._outbox = (
            Queue(f"{name}-{part}", client) for part in ("ticket", side, other)
        )
        self._received: queue.SimpleQueue[bytes | Closed] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def offer(self, ticket: bytes) -> None:
        self._put(self._tickets, ticket)

    def claim(self) -> bytes | None:
        """Take the ticket. Only the first caller gets it."""
        return next(iter(self._tickets.get(batch=True)), None)

    def listen(self) -> None:
        self._reader.start()

    def send(self, data: bytes | None) -> None:
        self._put(self._outbox, data)

    def receive(self, seconds: float) -> bytes | None:
        """The next message, or None if none came in that time."""
        try:
            data = self._received.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(data, Closed):
            raise data
        return data

    def await_end(self, seconds: float) -> None:
        self._reader.join(seconds)

    def close(self) -> None:
        with suppress(Closed):
            if self._reader.is_alive():
                self._put(self._inbox, None)
                self._reader.join(_CLOSE_SECONDS)
        for each in (self._tickets, self._inbox, self._outbox):
            each.close()

    def _read(self) -> None:
        """Waits in a thread of its own, as the scheduler logs each `get` that times out."""
        try:
            while isinstance(data := self._inbox.get(), bytes | bytearray | memoryview):
                self._received.put(bytes(data))
            self._received.put(Closed("ended before its work did"))
        except BaseException:  # Dask cancels the call when its client closes.
            self._received.put(Closed("cannot be reached through the scheduler"))

    @staticmethod
    def _put(into: Queue, data: bytes | None) -> None:
        try:
            into.put(data)
        except Exception as error:  # A client that has lost its scheduler fails in many ways.
            raise Closed("cannot be reached through the scheduler") from error

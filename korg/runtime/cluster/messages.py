"""What a task on a Dask worker and its leader say, around the words of `workers.protocol`.

The leader's messages are pickled, like any Dask task. A task's are JSON, checked against types.
"""

import json
from dataclasses import dataclass
from typing import Annotated, Any, get_args

import msgspec

from korg.ledger.clock import Tick
from korg.runtime.cluster.exchange import TreePack
from korg.runtime.protocol.messages import (
    Answered,
    Assignment,
    Broken,
    Done,
    Failure,
    Heartbeat,
    LeaderMessage,
    WorkerMessage,
)
from korg.runtime.providers.base import Reply
from korg.workspace.ignore import IgnoreRules

# From the leader.


@dataclass(frozen=True)
class Ticket:
    """Only one run of a task gets it, however often Dask starts that task."""

    assignment: Assignment
    base: str
    # What the worktree holds, on top of the base.
    start: TreePack
    ignore: IgnoreRules


@dataclass(frozen=True)
class Response:
    word: LeaderMessage
    # The folder, if the leader has changed it.
    packed: TreePack | None


# From the task.


@dataclass(frozen=True)
class Placed:
    address: Annotated[str, msgspec.Meta(max_length=300)]
    confined: bool


@dataclass(frozen=True)
class NeedsBase:
    pass


@dataclass(frozen=True)
class Lost:
    """Another try may do better."""

    reason: str


TaskMessage = WorkerMessage | Placed | NeedsBase | Heartbeat | Done | Broken | Lost

# msgspec cannot tell two dataclasses apart, so an answer travels under its own name.
_TYPES = {kind.__name__: kind for kind in (*get_args(TaskMessage), Reply, Failure)}
del _TYPES[Answered.__name__]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**48)]
_Header = tuple[str, dict[str, Any], tuple[_Count, _Count], str | None]


def encode(message: TaskMessage, tick: Tick, packed: TreePack | None = None) -> bytes:
    body = message.answer if isinstance(message, Answered) else message
    header = type(body).__name__, msgspec.to_builtins(body), tick, packed and packed.tree
    return b"%s\n%s" % (json.dumps(header).encode(), packed.pack if packed else b"")


def decode(data: bytes) -> tuple[TaskMessage, Tick, TreePack | None]:
    """Raises ValueError."""
    line, _, pack = data.partition(b"\n")
    try:
        name, fields, tick, tree = msgspec.convert(json.loads(line), _Header)
        body = msgspec.convert(fields, _TYPES[name])
    except (KeyError, RecursionError, msgspec.ValidationError) as error:
        raise ValueError(str(error)) from None
    message = Answered(body) if isinstance(body, Reply | Failure) else body
    return message, Tick(*tick), None if tree is None else TreePack(tree, pack)

"""The messages between a worker and its leader.

The worker announces each call before it makes it and reports each result, and waits for the
leader's answer both times. So the leader snapshots a folder that is at rest, and alone decides
whether a call may happen. In place of `Go` it may give the result itself: a `Reply`, `Failure` or
`Outcome` that was recorded earlier, a denial, or that of a service which only it can perform.
"""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from korg.history.events import Usage
from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg.runtime.protocol.jobs import Job
from korg.runtime.protocol.session import Outcome, Stop
from korg.runtime.providers import Message, Reply, ToolSpec
from korg.settings import Settings

HEARTBEAT_SECONDS = 1


class Guide(Struct, frozen=True):
    """What all personas of a run know beforehand. It is no part of a job's fingerprint."""

    # From AGENTS.md or CLAUDE.md, by the folder that they hold for. The project's own is "".
    instructions: dict[str, str] = {}
    # The files and definitions that bear most on the task.
    map: str = ""
    # The tokens that fit into the context of each persona's model, where that is known.
    windows: dict[str, int] = {}


@dataclass(frozen=True)
class Assignment:
    persona: str
    job: Job
    project: Path
    folder: Path
    files: list[str]
    check: str | None
    # The name of the back end that confines its commands, if one does.
    sandbox: str | None
    settings: Settings
    has_model: bool
    # Set when recorded replies come first: the model may be out of reach, and must not be asked.
    takes_tools: bool | None = None
    # A build cache that was warmed for all workers.
    cache: Path | None = None
    # Whether a model wrote `check`.
    foreign_check: bool = False
    # The folder of the run's worktrees, after which the worker's scratch space is named.
    scratch_owner: Path | None = None
    # The provider, if it is an outside agent.
    client: str | None = None
    # What to redact in a file, and before an output is cut. They never travel to a cluster.
    secrets: SecretValues = NO_VALUES
    # The folder for the packages that the run installs.
    packages: Path | None = None
    guide: Guide = field(default_factory=Guide)


class Failure(Struct, frozen=True):
    """A model call that failed."""

    kind: str
    message: str
    hint: str | None
    usage: Usage = Usage()


# From the worker.


class Heartbeat(Struct, frozen=True):
    """The worker is alive."""


class Asking(Struct, frozen=True):
    messages: list[Message]
    tools: list[ToolSpec]


class Retrying(Struct, frozen=True):
    failure: Failure
    attempt: int
    delay_seconds: float


class Using(Struct, frozen=True):
    tool: str
    args: dict[str, Any]
    # Whether korg makes the call for itself, and no model asked for it.
    by_korg: bool = False


class ClientReply(Struct, frozen=True):
    """A model turn of an outside agent, by its own account."""

    text: str
    model: str | None
    usage: Usage


class ClientCall(Struct, frozen=True):
    """A tool call of an outside agent, by its own account."""

    tool: str
    args: dict[str, Any]
    result: dict[str, Any]
    success: bool


class Broken(Struct, frozen=True):
    """The worker cannot do its job, for a reason that another try would meet again."""

    message: str
    hint: str | None

    @classmethod
    def by_bug(cls, error: Exception) -> "Broken":
        """Describe an exception with its place, as the traceback stays in another process."""
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(last.filename).name}:{last.lineno}"
        return cls(f"korg has a bug: {error!r}, at {place}.", "Please report this message.")


ClientMessage = ClientReply | ClientCall
# A `Reply` or `Failure` ends what `Asking` began, and an `Outcome` what `Using` began.
WorkerMessage = Asking | Retrying | Reply | Failure | Using | Outcome | ClientMessage


# From the leader.


class Go(Struct, frozen=True):
    seconds_left: float
    # The folder's paths, if the leader has changed the folder since it last said.
    files: list[str] | None = None
    # The arguments to use instead, if the user amended them.
    args: dict[str, Any] | None = None


class Halt(Struct, frozen=True):
    reason: str


# An `Outcome` in answer to the worker's own replaces that.
LeaderMessage = Go | Halt | Reply | Failure | Outcome | None


class Worker(Protocol):
    """A subprocess of the leader, or one on a cluster."""

    def serve(
        self, assignment: Assignment, answer: Callable[[WorkerMessage], LeaderMessage]
    ) -> Stop:
        """Answer the worker until it is done. Raises `WorkerLost` if another may take over."""

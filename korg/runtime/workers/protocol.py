"""What a worker and its leader say to each other.

The worker announces each call before it makes it and reports each result, and waits for the
leader's word both times. So the leader snapshots a folder that is at rest, and alone decides
whether a call may happen.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from korg.runtime.agent.session import Outcome, Stop
from korg.runtime.providers.base import Message, Reply, ToolSpec
from korg.runtime.workers.jobs import Job
from korg.settings import Settings

HEARTBEAT_SECONDS = 1


@dataclass(frozen=True)
class Assignment:
    persona: str
    job: Job
    project: Path
    folder: Path
    files: list[str]
    check: str | None
    confine: bool
    settings: Settings


@dataclass(frozen=True)
class Failure:
    """A model call that failed."""

    kind: str
    message: str
    hint: str | None


# From the worker.


@dataclass(frozen=True)
class Heartbeat:
    pass


@dataclass(frozen=True)
class Asking:
    messages: list[Message]
    tools: list[ToolSpec]


@dataclass(frozen=True)
class Retrying:
    failure: Failure
    attempt: int
    delay_seconds: float


@dataclass(frozen=True)
class Answered:
    answer: Reply | Failure


@dataclass(frozen=True)
class Using:
    tool: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Used:
    outcome: Outcome


@dataclass(frozen=True)
class Done:
    stop: Stop


@dataclass(frozen=True)
class Broken:
    """The worker cannot do its job, for a reason that another try would meet again."""

    message: str
    hint: str | None


Report = Asking | Retrying | Answered | Using | Used


# From the leader.


@dataclass(frozen=True)
class Go:
    seconds_left: float


@dataclass(frozen=True)
class Halt:
    reason: str

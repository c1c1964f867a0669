"""The `transcripts` part of an agent: parsers that take rows, and give records once whole."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from korg.agents.identity import (
    call_id,
    fingerprint,
    inference_id,
    numbered,
    opening_id,
    session_name,
)
from korg.agents.protocol import Agent, Part
from korg.agents.transcripts.records import Kind, Record, Unknown, moment
from korg.history.events import Actor
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, PROMPT, SESSION_COMPLETE


@dataclass
class Memory:
    """What a parser needs to go on from the middle of a file. It holds nobody's words."""

    session: str = ""
    sub_agent: str | None = None
    # The client's id of the call that began this sub-agent.
    spawned_by: str | None = None
    model: str | None = None
    turn: str | None = None
    # Each sub-agent that the file names, and the call that began it.
    children: dict[str, str] = field(default_factory=dict)
    # The thread's tokens so far, and whether the file has a row for the tokens of each reply.
    spent: int | None = None
    itemised: bool = False
    # The sessions that share history with this one, and the one that holds each copied sub-agent.
    related: list[str] = field(default_factory=list)
    homes: dict[str, str] = field(default_factory=dict)
    # By key: how many of the numbered calls are copies of a related session's.
    copied: dict[str, int] = field(default_factory=dict)
    # By seq: the prompt of the file that an event without a row's id was paired with.
    paired: dict[int, str] = field(default_factory=dict)
    # Every key that was counted, in order.
    counted: list[str] = field(default_factory=list)


class Mark(NamedTuple):
    """Reading can start again at `offset`, with `memory` cut to its first `counted` keys."""

    offset: int
    memory: Memory
    counted: int


Item = Record | Unknown | Mark


class Parser(ABC):
    name: ClassVar[str]
    # Whether a client may still be adding to such a file.
    grows: ClassVar[bool] = True
    # Whether reading can start in the middle.
    resumes: ClassVar[bool] = False
    # Whether it shows less of a session than the client's transcript does.
    partial: ClassVar[bool] = False
    # Of the parsers that recognise a row, the one with the highest reads the file.
    precedence: ClassVar[int] = 0
    # Whose files it reads, if it uses `agent`.
    client: ClassVar[Agent]
    # Whether the row that it recognises is a header, without which no other can be read.
    has_header: ClassVar[bool] = False

    def __init__(self, path: Path | None, memory: Memory) -> None:
        """`path` is None for standard input."""
        self.path = path
        self.memory = memory
        self.counts = Counter(memory.counted)
        self.time: datetime | None = None
        # By agent: the inference that is still being written, and the source id of the latest.
        self.replies: dict[str, Record] = {}
        self.latest: dict[str, str] = {}
        # By the client's id: calls that wait for their result.
        self.calls: dict[str, Record] = {}
        self.queue: deque[Item] = deque()
        # Whoever records the session sets this to `disguised_session` for its ledger.
        self.disguise: Callable[[str], str] = str
        self._offset = 0

    @staticmethod
    @abstractmethod
    def recognises(row: Json) -> bool: ...

    @abstractmethod
    def read(self, row: Json) -> None:
        """Queues the records of one row. If it raises, the row is counted as unknown."""

    def header(self, row: Json) -> None:
        """Reads a header, which must set the memory's session."""
        self.read(row)

    @property
    def agent(self) -> str:
        """The agent whose work the file holds: the main one, or a sub-agent."""
        return self.client.agent_name(self.memory.sub_agent)

    @classmethod
    def main_files(cls, path: Path, header: Json) -> list[Path]:
        """The files to read in place of `path`, if it can only be read as a part of them."""
        return []

    def companions(self) -> list[tuple[Path, Memory]]:
        """The files of this one's sub-agents."""
        return []

    def is_whole(self, reply: Record) -> bool:
        """Whether an inference at the end of a growing file can be recorded already."""
        return False

    def fuller_session(self) -> str | None:
        """The session that holds the same work under other ids, if it was recorded."""
        return None

    def feed(self, row: Json, offset: int = 0) -> Iterator[Item]:
        self._offset, self.time = offset, moment(row.get("timestamp"))
        try:
            if self.has_header and self.recognises(row):
                self.header(row)
            elif self.has_header and not self.memory.session:
                self.unknown("before the header")
            else:
                self.read(row)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            self.unknown(f"malformed {row.get('type', 'record')}")
        return self._ready()

    def finish(self, *, final: bool) -> Iterator[Item]:
        """The file ends here: for now, or if `final` for good."""
        for agent, reply in list(self.replies.items()):
            if final or self.is_whole(reply):
                del self.replies[agent]
        while final and self.calls:
            call = self.calls.pop(next(iter(self.calls)))
            call.unfinished = True
            self.queue.append(call)
        return self._ready()

    def stopped(self, agent: str) -> None:
        """The agent's turn is over, so a reply that has its words and tokens will grow no more."""
        if agent in self.replies and {"text", "completion_tokens"} <= {*self.replies[agent].result}:
            del self.replies[agent]

    def waiting(self) -> int:
        return len(self.calls) + sum(isinstance(item, Record) for item in self.queue)

    def unknown(self, kind: object) -> None:
        self.queue.appendleft(Unknown(str(kind)))

    def mark(self) -> None:
        """Notes that reading can resume at this row. Call it before the row changes the memory."""
        if self.resumes and not self.calls and not self.replies:
            self.queue.append(Mark(self._offset, copy(self.memory), len(self.memory.counted)))

    def name_session_after(self, client: str, row: Json) -> None:
        """Names a session that has no id after its first row."""
        if not self.memory.session:
            self.memory.session = self.disguise(session_name(client, fingerprint(row)))

    def count(self, key: str) -> int:
        self.memory.counted.append(key)
        self.counts[key] += 1
        return self.counts[key]

    def number(self, key: str) -> str:
        return numbered(key, self.count(key))

    def record(self, kind: Kind, agent: str, source_id: str, tool: str) -> Record:
        return Record(kind, self.memory.session, agent, source_id, tool, time=self.time)

    def prompt(self, to: str, source_id: str, text: str, by: str = Actor.USER.value) -> Record:
        prompt = self.record("prompt", by, source_id, PROMPT)
        prompt.args, prompt.to = {"prompt": text}, to
        self.queue.append(prompt)
        return prompt

    def opening(self, to: str, sub_agent: str, text: str, call: str | None) -> Record:
        """The prompt with which `call` began a sub-agent."""
        prompt = self.prompt(to, opening_id(sub_agent), text, by=to)
        prompt.cause = call_id(call) if call else None
        prompt.asked_by = self.calls[call].asked_by if call in self.calls else None
        return prompt

    def reply(self, agent: str, message_id: str) -> Record:
        """The inference with that id. A new one ends the agent's last."""
        source_id = inference_id(message_id)
        if agent not in self.replies or self.replies[agent].source_id != source_id:
            self.replies.pop(agent, None)
            self.mark()
            reply = self.record("inference", agent, source_id, INFERENCE)
            self.replies[agent], self.latest[agent] = reply, source_id
            self.queue.append(reply)
        return self.replies[agent]

    def ask(self, agent: str, client_id: str, tool: str, args: Any) -> Record:
        call = self.calls[client_id] = self.record("call", agent, call_id(client_id), str(tool))
        call.args, call.asked_by = args, self.latest.get(agent)
        return call

    def answer(self, client_id: str, result: Json, success: bool) -> None:
        if call := self.calls.pop(client_id, None):
            call.result, call.success = result, success
            if call.time and self.time:
                call.duration_ms = max(round((self.time - call.time).total_seconds() * 1000), 0)
            call.time = self.time or call.time
            self.queue.append(call)

    def end(self, agent: str, key: str, result: Json, success: bool) -> None:
        self.replies.clear()
        end = self.record("end", agent, f"end:{key}", SESSION_COMPLETE)
        end.result, end.success = result, success
        self.queue.append(end)

    def _ready(self) -> Iterator[Item]:
        """The queued items up to the first unfinished inference, which may cause later ones."""
        while self.queue and self.queue[0] not in self.replies.values():
            yield self.queue.popleft()


class Transcripts(Part):
    """The formats that an agent writes, and where it keeps them."""

    # The parser of the transcript that the client's hooks name.
    parser: type[Parser]
    # The parsers of its other formats. A file is offered to these first.
    other_parsers: tuple[type[Parser], ...] = ()
    # All these formats, for a message that lists what korg imports.
    described: str
    # How the names end of the files beside its transcripts that are not transcripts.
    side_files: tuple[str, ...] = ()

    def find(self, root: Path) -> list[Path]:
        """The transcripts of the sessions that began in the project at `root`."""
        return []

    def is_database(self, path: Path) -> bool:
        """Whether `path` holds many sessions, which `sessions_in` and `rows_in` then read."""
        return False

    def sessions_in(self, database: Path, root: Path) -> dict[str, float]:
        """By the client's id of each session of the project: the Unix time of its last change."""
        return {}

    def rows_in(self, database: Path, session: str, since: datetime | None) -> Iterator[Json]:
        """A session's rows for `parser`. Those that last changed before `since` may be left out."""
        return iter(())

"""A tape holds the calls of one piece of work, read back from the ledger.

Resume, retries and replay all answer a worker from its tape. Calls are keyed by their work and
their number in it, so the timing between workers does not matter.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import msgspec

from korg.history.read.states import changes_of, snapshot_of
from korg.history.runs import BUDGET_EXHAUSTED, WORKER_FINISHED, WORKER_STARTED
from korg.ledger.canonical import Json, canonical
from korg.ledger.events import INFERENCE, TOOL_CALL, Event
from korg.ledger.ledger import Ledger
from korg.ledger.redaction import redact
from korg.ledger.values import encode
from korg.runtime.protocol.jobs import Job
from korg.runtime.protocol.messages import Failure, Halt
from korg.runtime.protocol.session import Outcome, Stop
from korg.runtime.providers.base import Message, Reply, ToolCall

# The leader's own step, which brings a fresh worktree to where the tape ends.
CATCH_UP = "catch_up"
# The tag of a call that the worker did not make itself, and that is therefore on no tape.
ASIDE = "aside"

# Only these failures steer the loop. Any other is a setback, and a resume asks again.
_STEERING = ("too_long", "no_tools")


@dataclass(frozen=True)
class ModelAnswer:
    """A finished model call."""

    seq: int
    answer: Reply | Failure
    offered_tools: bool


@dataclass(frozen=True)
class ToolUse:
    """A finished tool call. `tree` is what it left, if it could write."""

    seq: int
    tool: str
    args: Json
    outcome: Outcome
    duration_ms: int
    changed: frozenset[str]
    tree: str | None


@dataclass(frozen=True)
class RecordedFailure:
    """A call that the budget refused, or that the model failed. A worker may go on without it."""

    seq: int
    word: Halt | Failure


@dataclass
class Tape:
    """One piece of work, over all the workers that attempted it."""

    started: Event
    job: Job
    calls: list[ModelAnswer | ToolUse] = field(default_factory=list)
    stop: Stop | None = None
    failures: list[RecordedFailure] = field(default_factory=list)
    # The tape as it stood each time another worker took over.
    earlier: list["Tape"] = field(default_factory=list)

    @property
    def playable(self) -> list[ModelAnswer | ToolUse]:
        """What the next worker is played: it tries again from the first setback."""
        return [c for c in self.calls if not self.failures or c.seq < self.failures[0].seq]

    def taken_over(self) -> "Tape":
        earlier = [*self.earlier, replace(self, earlier=[])]
        return Tape(self.started, self.job, self.playable, earlier=earlier)

    @property
    def uses(self) -> list[ToolUse]:
        return [call for call in self.calls if isinstance(call, ToolUse)]

    @property
    def takes_tools(self) -> bool | None:
        return next((c.offered_tools for c in self.calls if isinstance(c, ModelAnswer)), None)


def tree_after(uses: list[ToolUse], start: str) -> str:
    return next((use.tree for use in reversed(uses) if use.tree), start)


def read_tapes(ledger: Ledger, session: str) -> dict[str, Tape]:
    """By the `work` tag, in the order in which the work began."""
    tapes: dict[str, Tape] = {}
    for event in ledger.find(session=session):
        work = event.tag("work") or ""
        if event.type == WORKER_STARTED:
            job = msgspec.convert(ledger.unpack(event.body["job"]), Job)
            tapes[work] = tapes[work].taken_over() if work in tapes else Tape(event, job)
        elif work not in tapes:
            continue
        elif event.type == WORKER_FINISHED:
            tapes[work].stop = Stop(**ledger.unpack(event.body["stop"]))
        elif event.type == BUDGET_EXHAUSTED:
            tapes[work].failures.append(RecordedFailure(event.seq, Halt(event.body["reason"])))
        elif event.type == TOOL_CALL and event.tool != CATCH_UP and not event.tag(ASIDE):
            call = _answer(ledger, event) if event.tool == INFERENCE else _use(ledger, event)
            if isinstance(call, RecordedFailure):
                tapes[work].failures.append(call)
            elif call:
                tapes[work].calls.append(call)
    return tapes


def use_of(ledger: Ledger, event: Event, args: Json, outcome: Outcome) -> ToolUse:
    changed = frozenset(change.path for change in changes_of(ledger, event))
    tree = snapshot_of(event).tree if event.snapshot else None
    return ToolUse(
        event.seq, str(event.tool), args, outcome, event.body["duration_ms"], changed, tree
    )


def _use(ledger: Ledger, event: Event) -> ToolUse:
    outcome = Outcome(event.success, ledger.unpack(event.result))
    return use_of(ledger, event, ledger.unpack(event.args), outcome)


def _answer(ledger: Ledger, event: Event) -> ModelAnswer | RecordedFailure | None:
    args, result = event.args, ledger.unpack(event.result)
    answer: Reply | Failure
    if event.success:
        calls = tuple(ToolCall(**call) for call in result["calls"])
        tokens = args["prompt_tokens"], result["completion_tokens"]
        answer = Reply(result["text"], calls, args["model"], *tokens, result["cut_off"])
    elif result["retried"]:
        return None
    else:
        answer = Failure(result["kind"], result["error"], result["hint"])
        if answer.kind not in _STEERING:
            return RecordedFailure(event.seq, answer)
    return ModelAnswer(event.seq, answer, bool(args["tools"]))


class Transcript:
    """Numbers one worker's messages in the order in which they first appear."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def request(self, messages: Sequence[Message]) -> Json:
        """`request` lists the numbers sent, as inclusive ranges. `messages` holds the new ones."""
        new, ranges = {}, list[list[int]]()
        for message in messages:
            is_new = repr(message) not in self._numbers
            number = self._number(message)
            if is_new:
                new[str(number)] = {key: value for key, value in asdict(message).items() if value}
            if ranges and ranges[-1][1] == number - 1:
                ranges[-1][1] = number
            else:
                ranges.append([number, number])
        return {"request": ranges, "messages": new}

    def reply(self, reply: Reply) -> Json:
        return {
            "message": self._number(Message("assistant", reply.text, reply.calls)),
            "text": reply.text,
            "calls": [asdict(call) for call in reply.calls],
            "completion_tokens": reply.completion_tokens,
            "cut_off": reply.cut_off,
        }

    def _number(self, message: Message) -> int:
        return self._numbers.setdefault(repr(message), len(self._numbers))


def fingerprint(*values: object) -> str:
    stored = encode(redact(msgspec.to_builtins(values), "", set()))
    return hashlib.sha256(canonical(stored)).hexdigest()[:24]

"""What a run's workers did, read back from the ledger. Resume, retries and replay all play it.

Calls are keyed by their work and their number in it, so the timing between workers is no matter.
"""

from dataclasses import dataclass, field, replace

import msgspec

from korg.history.read.states import changes_of, snapshot_of
from korg.history.runs import BUDGET_EXHAUSTED, WORKER_FINISHED, WORKER_STARTED
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, TOOL_CALL, Event
from korg.ledger.ledger import Ledger
from korg.runtime.loop.session import Outcome, Stop
from korg.runtime.protocol.jobs import Job
from korg.runtime.protocol.messages import Failure, Halt
from korg.runtime.providers.base import Reply, ToolCall

# The leader's own step, which brings a fresh worktree to where the tape ends.
CATCH_UP = "catch_up"
# The tag of a call that the worker did not make itself, and that is therefore on no tape.
ASIDE = "aside"

# Only these failures steer the loop. Any other is a setback, and a resume asks again.
_STEERING = ("too_long", "no_tools")


@dataclass(frozen=True)
class Answer:
    """A finished model call."""

    seq: int
    answer: Reply | Failure
    offered_tools: bool


@dataclass(frozen=True)
class Use:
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
    calls: list[Answer | Use] = field(default_factory=list)
    stop: Stop | None = None
    setbacks: list[RecordedFailure] = field(default_factory=list)
    # The tape as it stood each time another worker took over.
    earlier: list["Tape"] = field(default_factory=list)

    @property
    def playable(self) -> list[Answer | Use]:
        """What the next worker is played: it tries again from the first setback."""
        return [c for c in self.calls if not self.setbacks or c.seq < self.setbacks[0].seq]

    def taken_over(self) -> "Tape":
        earlier = [*self.earlier, replace(self, earlier=[])]
        return Tape(self.started, self.job, self.playable, earlier=earlier)

    @property
    def uses(self) -> list[Use]:
        return [call for call in self.calls if isinstance(call, Use)]

    @property
    def takes_tools(self) -> bool | None:
        return next((c.offered_tools for c in self.calls if isinstance(c, Answer)), None)


def tree_after(uses: list[Use], start: str) -> str:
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
            tapes[work].setbacks.append(RecordedFailure(event.seq, Halt(event.body["reason"])))
        elif event.type == TOOL_CALL and event.tool != CATCH_UP and not event.tag(ASIDE):
            call = _answer(ledger, event) if event.tool == INFERENCE else _use(ledger, event)
            if isinstance(call, RecordedFailure):
                tapes[work].setbacks.append(call)
            elif call:
                tapes[work].calls.append(call)
    return tapes


def use_of(ledger: Ledger, event: Event, args: Json, outcome: Outcome) -> Use:
    changed = frozenset(change.path for change in changes_of(ledger, event))
    tree = snapshot_of(event).tree if event.snapshot else None
    return Use(event.seq, str(event.tool), args, outcome, event.body["duration_ms"], changed, tree)


def _use(ledger: Ledger, event: Event) -> Use:
    outcome = Outcome(event.success, ledger.unpack(event.result))
    return use_of(ledger, event, ledger.unpack(event.args), outcome)


def _answer(ledger: Ledger, event: Event) -> Answer | RecordedFailure | None:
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
    return Answer(event.seq, answer, bool(args["tools"]))

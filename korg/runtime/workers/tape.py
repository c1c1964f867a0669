"""What a run's workers did, read back from the ledger. Resume, retries and replay all play it.

Calls are keyed by their work and their number in it, so the timing between workers is no matter.
"""

from dataclasses import dataclass, field

import msgspec

from korg.history.runs import WORKER_FINISHED, WORKER_STARTED
from korg.history.states import changes_of, snapshot_of
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, TOOL_CALL, Event
from korg.ledger.ledger import Ledger
from korg.runtime.agent.session import Outcome, Stop
from korg.runtime.providers.base import Reply, ToolCall
from korg.runtime.workers.jobs import Job
from korg.runtime.workers.protocol import Failure

# The leader's own step, which brings a fresh worktree to where the tape ends.
CATCH_UP = "catch_up"

# Only these failures steer the loop. After any other it ended, and a resume asks again.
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


@dataclass
class Tape:
    """One piece of work, over all the workers that attempted it."""

    started: Event
    job: Job
    calls: list[Answer | Use] = field(default_factory=list)
    stop: Stop | None = None

    @property
    def uses(self) -> list[Use]:
        return [call for call in self.calls if isinstance(call, Use)]

    @property
    def takes_tools(self) -> bool | None:
        return next((c.offered_tools for c in self.calls if isinstance(c, Answer)), None)


def tree_after(uses: list[Use], start: str) -> str:
    return next((use.tree for use in reversed(uses) if use.tree), start)


def read_tapes(ledger: Ledger, session: str, after: int = 0) -> dict[str, Tape]:
    """By the `work` tag, in the order in which the work began."""
    tapes: dict[str, Tape] = {}
    for event in ledger.find(session=session, after=after):
        work = event.tag("work") or ""
        if event.type == WORKER_STARTED:
            job = msgspec.convert(ledger.unpack(event.body["job"]), Job)
            tapes.setdefault(work, Tape(event, job)).stop = None
        elif work not in tapes:
            continue
        elif event.type == WORKER_FINISHED:
            tapes[work].stop = Stop(**ledger.unpack(event.body["stop"]))
        elif event.type == TOOL_CALL and event.tool != CATCH_UP:
            call = _answer(ledger, event) if event.tool == INFERENCE else _use(ledger, event)
            tapes[work].calls += [call] if call else []
    return tapes


def use_of(ledger: Ledger, event: Event, args: Json, outcome: Outcome) -> Use:
    changed = frozenset(change.path for change in changes_of(ledger, event))
    tree = snapshot_of(event).tree if event.snapshot else None
    return Use(event.seq, str(event.tool), args, outcome, event.body["duration_ms"], changed, tree)


def _use(ledger: Ledger, event: Event) -> Use:
    outcome = Outcome(event.success, ledger.unpack(event.result))
    return use_of(ledger, event, ledger.unpack(event.args), outcome)


def _answer(ledger: Ledger, event: Event) -> Answer | None:
    args, result = event.args, ledger.unpack(event.result)
    answer: Reply | Failure
    if event.success:
        calls = tuple(ToolCall(**call) for call in result["calls"])
        tokens = args["prompt_tokens"], result["completion_tokens"]
        answer = Reply(result["text"], calls, args["model"], *tokens, result["cut_off"])
    elif result["kind"] in _STEERING and not result["retried"]:
        answer = Failure(result["kind"], result["error"], result["hint"])
    else:
        return None
    return Answer(event.seq, answer, bool(args["tools"]))

"""One durable, signed append, to a short ledger and a long one, beside a bare write and sync.

Each figure is the mean of a round of appends, so it includes their share of the index's upkeep.
A hook also looks events up between its appends, which brings the index up to date each time.
"""

import os
from collections.abc import Iterator
from itertools import count

from benchmarks.harness import Row, duration, in_turns, scratch
from benchmarks.ledgers import AGENT, cached_project, long_ledger
from korg.durable import sync_data
from korg.history.project.stores import open_project
from korg.ledger.backlog import MOST_EVENTS
from korg.ledger.canonical import canonical
from korg.ledger.events import INFERENCE, TOOL_CALL, Draft, Event
from korg.ledger.ledger import Ledger

SHORT, LONG = 1000, 1_000_000
APPENDS_PER_ROUND = MOST_EVENTS
ROUNDS = 21
MAX_COST, MAX_GROWTH = 3, 1.2


class Agent:
    """Replies and calls by turns, each with a source id, and caused by the one before."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._numbers = ledger, count()
        self._session = f"claude-{os.urandom(16).hex()}"
        self.last: Event | None = None

    def append(self) -> None:
        number = next(self._numbers)
        if number % 2:
            tool, args = "Bash", {"command": f"pytest -q tests/test_{number}.py"}
            result = {"exit_code": 0, "output": "12 passed in 0.31s"}
        else:
            tool, args = INFERENCE, {"model": "claude-sonnet-4-5"}
            result = {"text": f"Now I run test file {number + 1}.", "completion_tokens": 96}
        fields = {"source_agent": AGENT, "tool_name": tool, "args": args, "result": result}
        fields |= {"success": True, "duration_ms": 310}
        parent, source_id = self.last and self.last.seq, f"call:{os.urandom(12).hex()}"
        self.last = self._ledger.append(
            Draft(TOOL_CALL, fields, self._session, parent, source_id=source_id)
        )

    def round(self) -> None:
        for _ in range(APPENDS_PER_ROUND):
            self.append()

    def round_with_look_ups(self) -> None:
        for _ in range(APPENDS_PER_ROUND):
            self.append()
            self._ledger.open_steps()


def rows(scale: float) -> Iterator[Row]:
    events = max(round(LONG * scale), SHORT)
    with scratch() as root, cached_project(events) as long, open_project(root) as short:
        long_ledger(short, SHORT)
        on_short, on_long = Agent(short.ledger), Agent(long.ledger)
        on_long.append()
        line = canonical(on_long.last.envelope) + b"\n"
        with open(root / "bare", "ab", buffering=0) as file:

            def bare_round() -> None:
                for _ in range(APPENDS_PER_ROUND):
                    file.write(line)
                    sync_data(file.fileno())

            works = bare_round, on_short.round, on_long.round, on_long.round_with_look_ups
            taken = in_turns(*works, runs=ROUNDS)
    bare, few, many, looking = (seconds / APPENDS_PER_ROUND for seconds in taken)
    baseline = f"`write` + `fdatasync`: {duration(bare)}"
    yield Row(
        f"One durable, signed append, at {SHORT:,} events",
        f"{duration(few)}, {few / bare:.2f}x",
        baseline,
        f"at most {MAX_COST}x",
        few <= MAX_COST * bare,
    )
    yield Row(
        f"The same at {events:,} events",
        f"{duration(many)}, {many / few:.2f}x",
        f"at {SHORT:,} events: {duration(few)}",
        f"at most {MAX_GROWTH}x",
        many <= MAX_GROWTH * few,
    )
    yield Row(
        "The same with a look-up after each, as in a hook",
        f"{duration(looking)}, {looking / bare:.2f}x",
        baseline,
        "",
        None,
    )

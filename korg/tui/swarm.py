"""The panes of a session: its personas, plan, candidates, outcome and gates."""

from collections.abc import Iterator
from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from korg.board.shapes.swarm import Candidate, Gate, Persona, Swarm, Worker
from korg.text import count
from korg.tui.pane import Fitted, Scroller
from korg.tui.plan import plan_lines
from korg.tui.words import (
    BLANK,
    MUTED,
    hanging,
    heading,
    line_counts,
    mark,
    muted,
    short_number,
    spread,
)

_ROOMY = 34


class SwarmPane(Scroller):
    BORDER_TITLE = "Swarm"

    def compose(self) -> ComposeResult:
        yield Fitted()

    def show(self, swarm: Swarm) -> None:
        self.border_title = Content(f"Swarm · {swarm.mode}" if swarm.mode else "Swarm")
        spent = [count(swarm.steps, "step")] if swarm.steps else []
        spent += [f"{short_number(swarm.tokens)} tok"] if swarm.tokens else []
        self.border_subtitle = "counting…" if swarm.loading else " · ".join(spent)
        self.query_one(Fitted).show(partial(_lines, swarm))


def _lines(swarm: Swarm, width: int) -> Iterator[Content]:
    members: list[Persona] | list[Worker] = swarm.personas or swarm.workers
    for member in members:
        yield _member(member, width)
    if not members:
        yield muted("No agent in this session." if swarm.session else "No prompt yet.")
    if swarm.contract:
        yield BLANK
        yield from plan_lines(swarm.contract, width, whole=width >= _ROOMY)
    if swarm.candidates:
        yield BLANK
        yield heading("Candidates", "by their check")
    for candidate in swarm.candidates:
        yield _candidate(candidate, width)
        if opinion := candidate.opinion:
            said = muted(f"a model's opinion: {opinion.score}/10 {opinion.text}")
            yield hanging(Content("  "), said, width)
    if swarm.summary:
        yield BLANK
        yield heading("Outcome")
        yield hanging(mark(swarm.status), Content(swarm.summary), width)


def _member(member: Persona | Worker, width: int) -> Content:
    name = member.name.capitalize() if isinstance(member, Persona) else member.name
    left = Content.assemble(
        mark(member.state),
        (f"{name:<9} ", MUTED if member.state == "idle" else "bold"),
        muted(member.doing if member.state == "working" and member.doing else member.state),
    )
    shows_tokens = member.tokens and width >= _ROOMY
    return spread(left, muted(f"{short_number(member.tokens)} tok" if shows_tokens else ""), width)


def _candidate(candidate: Candidate, width: int) -> Content:
    left = Content.assemble(
        mark(candidate.check), candidate.name, muted(" best" if candidate.best else "")
    )
    return spread(left, line_counts(candidate.lines_added, candidate.lines_removed), width)


class GatesPane(Scroller):
    """Shows what stands between a change and the user's folder."""

    BORDER_TITLE = "Gates"

    def compose(self) -> ComposeResult:
        yield Fitted()

    def show(self, gates: list[Gate]) -> None:
        self.query_one(Fitted).show(partial(_gate_lines, gates))


def _gate_lines(gates: list[Gate], width: int) -> Iterator[Content]:
    if not gates:
        yield muted("no data")
    for gate in gates:
        lead = mark(gate.state) + f"{gate.name:<9} "
        yield hanging(lead, muted(gate.text), width)

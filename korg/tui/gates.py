"""The governance gates: what stands between a change and the user's folder."""

from collections.abc import Iterator
from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from korg.board.shapes.swarm import Gate
from korg.tui.pane import Fitted, Scroller
from korg.tui.words import hanging, mark, muted


class GatesPane(Scroller):
    BORDER_TITLE = "Gates"

    def compose(self) -> ComposeResult:
        yield Fitted()

    def show(self, gates: list[Gate]) -> None:
        self.query_one(Fitted).show(partial(_lines, gates))


def _lines(gates: list[Gate], width: int) -> Iterator[Content]:
    if not gates:
        yield muted("no data")
    for gate in gates:
        lead = mark(gate.state) + f"{gate.name:<9} "
        yield hanging(lead, muted(gate.text), width)

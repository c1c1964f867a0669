"""What the verification of the chain found."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.content import Content

from korg.board.shapes.ledger import Chain
from korg.tui.dialogs.dialog import Dialog, buttons, page
from korg.tui.header import verdict
from korg.tui.words import BLANK, hanging, heading, mark, muted


class ChainDialog(Dialog[None]):
    def __init__(self, chain: Chain) -> None:
        super().__init__("The chain")
        self._chain = chain

    def body(self) -> ComposeResult:
        yield page(self._lines)
        yield buttons(("esc", "Close", "close"))

    def _lines(self, width: int) -> Iterator[Content]:
        chain = self._chain
        if not chain.problems:
            yield verdict(chain)
        for problem in chain.problems:
            yield hanging(mark("invalid"), Content(problem), width)
        if chain.signers:
            yield BLANK
            yield heading("Signed by")
            yield from map(Content, chain.signers)
        yield BLANK
        yield muted("`korg verify` gives the full verdict.")

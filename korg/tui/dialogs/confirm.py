"""A question whose answer is yes or no. Enter alone never says yes."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from korg.tui.dialogs.dialog import Dialog, buttons, page


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "yes"), Binding("n", "close")]

    def __init__(self, title: str, text: str, yes: str) -> None:
        super().__init__(title)
        self._text, self._yes = text, yes

    def body(self) -> ComposeResult:
        yield page(lambda width: [Content(self._text)])
        yield buttons(("y", self._yes, "yes"), ("esc", "Cancel", "close"))

    def action_yes(self) -> None:
        self.answer(True)

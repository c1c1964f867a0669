"""Asking for one line: a task, an amendment, a name or a folder."""

from textual.app import ComposeResult
from textual.widgets import Input, Static

from korg.tui.dialogs.dialog import Dialog, buttons
from korg.tui.words import muted


class Prompt(Dialog[str]):
    def __init__(self, title: str, note: str, verb: str = "Send", value: str = "") -> None:
        super().__init__(title)
        self._note, self._verb, self._value = note, verb, value

    def body(self) -> ComposeResult:
        yield Static(muted(self._note))
        yield Input(self._value, select_on_focus=False)
        yield buttons(("enter", self._verb, "send"), ("esc", "Cancel", "close"))

    def on_input_submitted(self) -> None:
        self.action_send()

    def action_send(self) -> None:
        if text := self.query_one(Input).value.strip():
            self.answer(text)

"""The frame, title and buttons that every dialog has, and the two simplest dialogs."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from korg.tui.pane import Fitted, Layout, Scroller
from korg.tui.words import muted

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None]):
    """Its result is None if it was closed without an answer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", "Close")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = Content(self._heading)
            yield from self.body()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def action_close(self) -> None:
        self.answer(None)

    def answer(self, result: Answer | None) -> None:
        # A key that was pressed twice arrives once the dialog is gone.
        if self.app.screen is self:
            self.dismiss(result)


def page(layout: Layout) -> Scroller:
    return Scroller(Fitted(layout), can_maximize=False)


def buttons(*choices: tuple[str, str, str]) -> Horizontal:
    """Each (key, label, action of the dialog). The action is also the button's id."""
    return Horizontal(
        *(
            Button(
                Content.assemble((key, "bold $text-primary"), f" {label}"),
                id=action,
                action=f"screen.{action}",
                compact=True,
            )
            for key, label, action in choices
        ),
        id="buttons",
    )


class LineDialog(Dialog[str]):
    """Asks for one line: a task, an amendment, a name or a folder."""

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


class Confirm(Dialog[bool]):
    """Asks for a yes or a no. Enter alone never says yes."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "yes"), Binding("n", "close")]

    def __init__(self, title: str, text: str, yes: str) -> None:
        super().__init__(title)
        self._text, self._yes = text, yes

    def body(self) -> ComposeResult:
        yield page(lambda width: [Content(self._text)])
        yield buttons(("y", self._yes, "yes"), ("esc", "Cancel", "close"))

    def action_yes(self) -> None:
        self.answer(True)

"""What every dialog has: a frame, a title, buttons that name their keys, and Escape."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button

from korg.tui.pane import Fitted, Layout, Scroller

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

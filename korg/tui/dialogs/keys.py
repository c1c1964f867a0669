"""The list of keys."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.content import Content

from korg.tui.commands import COMMANDS
from korg.tui.dialogs.dialog import Dialog, buttons, page
from korg.tui.words import BUSY, muted

_MOVING = [
    ("↑↓ jk", "Move", "Moving up stops following; End follows again"),
    ("enter", "Open", "The selected event; Escape goes back"),
    ("tab", "Next pane", ""),
]


class KeysDialog(Dialog[None]):
    def __init__(self) -> None:
        super().__init__("Keys")

    def body(self) -> ComposeResult:
        yield page(self._lines)
        yield buttons(("esc", "Close", "close"))

    def _lines(self, width: int) -> Iterator[Content]:
        commands = [(self.app.get_key_display(c), c.description, c.tooltip) for c in COMMANDS]
        for key, label, help in _MOVING + commands:
            yield Content.assemble((f"{key:<7}", f"bold {BUSY}"), f"{label:<15}", muted(help))

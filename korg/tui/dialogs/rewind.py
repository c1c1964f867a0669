"""What a rewind or a redo would do to the folder, before it does."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from korg.board.shapes import RewindPreview
from korg.text import count
from korg.tui.dialogs.dialog import Dialog, buttons, page
from korg.tui.words import BAD, BLANK, GOOD, MUTED, WARN, muted

Side = Literal["after", "before"]

_VERBS = {"bring back": GOOD, "delete": BAD, "adjust": MUTED}


class RewindDialog(Dialog[Literal["go", "turn"]]):
    """`side` is None for a redo. `turn` asks for the other side of the step."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "go"),
        Binding("n", "close"),
        Binding("b", "turn"),
    ]

    def __init__(self, preview: RewindPreview, side: Side | None) -> None:
        super().__init__(f"Rewind to just {side} {preview.seq}?" if side else "Redo?")
        self.preview, self._side = preview, side

    def body(self) -> ComposeResult:
        yield page(self._lines)
        other = "Before it instead" if self._side == "after" else "After it instead"
        choices = [("y", "Rewind", "go"), ("b", other, "turn")]
        yield buttons(*choices if self._side else [("y", "Redo", "go")], ("esc", "Cancel", "close"))

    def _lines(self, width: int) -> Iterator[Content]:
        preview = self.preview
        yield Content.styled(preview.title, "bold")
        yield BLANK
        for path in preview.paths:
            yield Content.assemble(
                (f"{path.verb:<11}", _VERBS.get(path.verb, WARN)),
                path.path,
                (f"  {path.flag}", f"bold {WARN}" if path.warning else MUTED),
            )
        if preview.more:
            yield muted(f"… and {count(preview.more, 'more path')}")
        if not preview.paths:
            yield Content("No file would change.")
        yield BLANK
        yield from (Content.styled(note, WARN) for note in preview.notes)
        yield muted("The present is stored first, so this can be taken back.")

    def action_go(self) -> None:
        self.answer("go")

    def action_turn(self) -> None:
        if self._side:
            self.answer("turn")

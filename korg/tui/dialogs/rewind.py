"""What a rewind, a redo or an undo would do to the folder, before it does."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from korg.board.shapes.travel import RewindPreview
from korg.text import count
from korg.tui.dialogs.dialog import Dialog, buttons, page
from korg.tui.words import BAD, BLANK, GOOD, MUTED, WARN, hanging, muted

_VERBS = {"bring back": GOOD, "delete": BAD, "adjust": MUTED}


class RewindDialog(Dialog[Literal["go", "turn"]]):
    """`turn` is the label of the other side of the step. With conflicts, it can only be closed."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "go"),
        Binding("n", "close"),
        Binding("b", "turn"),
    ]

    def __init__(self, title: str, preview: RewindPreview, verb: str, turn: str = "") -> None:
        super().__init__("It cannot be undone" if preview.conflicts else title)
        self.preview, self._verb, self._turn = preview, verb, turn
        self.set_class(bool(preview.conflicts), "-refused")

    def body(self) -> ComposeResult:
        if self.preview.conflicts:
            yield page(self._conflicts)
            yield buttons(("esc", "Close", "close"))
        else:
            yield page(self._lines)
            turn = [("b", self._turn, "turn")] if self._turn else []
            yield buttons(("y", self._verb, "go"), *turn, ("esc", "Cancel", "close"))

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

    def _conflicts(self, width: int) -> Iterator[Content]:
        preview = self.preview
        yield Content.styled(preview.title, "bold")
        yield BLANK
        for conflict in preview.conflicts:
            yield hanging(Content.styled("conflict   ", BAD), Content(conflict), width)
        if preview.more:
            yield muted(f"… and {count(preview.more, 'more conflict')}")
        yield BLANK
        yield from (muted(note) for note in preview.notes)

    def action_go(self) -> None:
        if not self.preview.conflicts:
            self.answer("go")

    def action_turn(self) -> None:
        if self._turn:
            self.answer("turn")

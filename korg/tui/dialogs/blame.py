"""Picking a file, and then showing each of its lines with the event that wrote it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from korg.board.shapes.ledger import Blame, BlameLine, Files
from korg.text import count
from korg.tui.dialogs.dialog import CANCEL, CLOSE, Dialog, DialogButton
from korg.tui.words import MUTED, WARN, muted, signed

_LISTED = 200


class FilesDialog(Dialog[str]):
    """Its result is a path: the one that is marked or, if none matches, what was typed."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "move(-1)"), Binding("down", "move(1)")]

    def __init__(self, files: Files) -> None:
        title = f"Blame which file, as it was at {files.seq}?"
        super().__init__(title, DialogButton("enter", "Blame"), CANCEL)
        there = (each for each in files.paths if each.status != "deleted")
        self._paths = self._matches = sorted(there, key=lambda each: not each.status)
        self._typed = Input(placeholder="Type part of a path", compact=True)
        self._options = OptionList(compact=True)
        self._options.can_focus = False

    def body(self) -> ComposeResult:
        yield self._typed
        yield self._options

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        sought = self._typed.value.strip().casefold()
        self._matches = [each for each in self._paths if sought in each.path.casefold()][:_LISTED]
        self._options.set_options(
            signed(each.status, each.path) if each.status else Content(f" {each.path}")
            for each in self._matches
        )
        self._options.highlighted = 0

    def action_move(self, by: int) -> None:
        self._options.highlighted = (self._options.highlighted or 0) + by

    def result(self, button: str) -> str:
        marked = self._options.highlighted
        return self._typed.value.strip() if marked is None else self._matches[marked].path


_WHO_CELLS = 16


class _Lines(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "cursor_down"), Binding("k", "cursor_up")]


class BlameDialog(Dialog[int]):
    """Its result is the seq that wrote the picked line."""

    def __init__(self, blame: Blame) -> None:
        title = f"Blame of {blame.path} at {blame.seq}"
        super().__init__(title, DialogButton("enter", "Go to its event"), CLOSE)
        self._blame = blame
        self._about = Static(muted("The file is empty."), id="about")

    def body(self) -> ComposeResult:
        blame = self._blame
        who = min(max((len(line.who) for line in blame.lines), default=0), _WHO_CELLS)
        widths = len(str(blame.seq)), who, len(str(len(blame.lines)))
        yield _Lines(*(_line(line, *widths) for line in blame.lines), compact=True)
        if blame.more:
            rest = f"… `korg blame` has {count(blame.more, 'more line')}."
            yield Static(Content.styled(rest, WARN))
        yield self._about

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        line = self._blame.lines[event.option_index]
        self._about.update(muted(f"{line.who}: " * line.by_agent) + line.why)

    def result(self, button: str) -> int | None:
        marked = self.query_one(OptionList).highlighted
        return None if marked is None else self._blame.lines[marked].seq


def _line(line: BlameLine, seq_digits: int, who_cells: int, line_digits: int) -> Content:
    who = Content.styled(line.who, "$text-secondary" if line.by_agent else f"italic {MUTED}")
    return Content.assemble(
        (f"{line.seq or '':>{seq_digits}} ", MUTED),
        who.truncate(who_cells, ellipsis=True, pad=True),
        (f" {line.line:>{line_digits}} │ ", MUTED),
        Content(line.text).expand_tabs(4),
    )

"""A file's lines, each with the event that wrote it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from korg.board.shapes.contents import Blame, BlameLine
from korg.text import count
from korg.tui.dialogs.dialog import Dialog, buttons
from korg.tui.words import MUTED, WARN, muted

_WHO_CELLS = 16


class _Lines(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "cursor_down"), Binding("k", "cursor_up")]


class BlameDialog(Dialog[int]):
    """Its result is the seq that wrote the picked line."""

    def __init__(self, blame: Blame) -> None:
        super().__init__(f"Blame of {blame.path} at {blame.seq}")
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
        yield buttons(("enter", "Go to its event", "pick"), ("esc", "Close", "close"))

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        line = self._blame.lines[event.option_index]
        self._about.update(muted(f"{line.who}: " * line.by_agent) + line.why)

    def on_option_list_option_selected(self) -> None:
        self.action_pick()

    def action_pick(self) -> None:
        marked = self.query_one(OptionList).highlighted
        if marked is not None and (seq := self._blame.lines[marked].seq):
            self.answer(seq)


def _line(line: BlameLine, seq_digits: int, who_cells: int, line_digits: int) -> Content:
    who = Content.styled(line.who, "$text-secondary" if line.by_agent else f"italic {MUTED}")
    return Content.assemble(
        (f"{line.seq or '':>{seq_digits}} ", MUTED),
        who.truncate(who_cells, ellipsis=True, pad=True),
        (f" {line.line:>{line_digits}} │ ", MUTED),
        Content(line.text).expand_tabs(4),
    )

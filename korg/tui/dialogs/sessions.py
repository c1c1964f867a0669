"""Picking the session to show."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from korg.board.shapes.ledger import SessionInfo
from korg.text import local_time
from korg.tui.dialogs.dialog import Dialog, buttons
from korg.tui.words import mark, muted

ALL = ""


class SessionsDialog(Dialog[str]):
    """Its result is a session's name, or `ALL`."""

    def __init__(self, sessions: list[SessionInfo], current: str | None) -> None:
        super().__init__("Sessions")
        self._sessions = sorted(sessions, key=lambda info: -info.seq)
        self._names = [ALL, *(info.session for info in self._sessions)]
        self._current = current

    def body(self) -> ComposeResult:
        options = OptionList(Content("  All sessions"), *map(_line, self._sessions), compact=True)
        options.highlighted = (
            self._names.index(self._current) if self._current in self._names else 0
        )
        yield options
        yield buttons(("enter", "Show", "pick"), ("esc", "Cancel", "close"))

    def on_option_list_option_selected(self) -> None:
        self.action_pick()

    def action_pick(self) -> None:
        self.answer(self._names[self.query_one(OptionList).highlighted or 0])


def _line(info: SessionInfo) -> Content:
    when = muted(f"{local_time(info.time, '%d %b %H:%M')}  ")
    return Content.assemble(mark(info.status), when, info.title, muted(f"  {info.session}"))

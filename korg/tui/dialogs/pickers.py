"""Picking a session to show, or a checkpoint to restore."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from korg.board.shapes.ledger import CheckpointInfo, SessionInfo
from korg.text import local_time
from korg.tui.dialogs.dialog import CANCEL, Dialog, DialogButton
from korg.tui.words import BUSY, flag, mark, muted

ALL = ""
NEW = ""


class PickDialog(Dialog[str]):
    """Lists lines to pick from. Its result is the key of the one that is picked."""

    def __init__(
        self, title: str, verb: str, lines: dict[str, Content], marked: str | None = None
    ) -> None:
        super().__init__(title, DialogButton("enter", verb), CANCEL)
        self._keys, self._list = list(lines), OptionList(*lines.values(), compact=True)
        self._list.highlighted = self._keys.index(marked) if marked in self._keys else 0

    def body(self) -> ComposeResult:
        yield self._list

    def result(self, button: str) -> str:
        return self._keys[self._list.highlighted or 0]


def sessions_dialog(sessions: list[SessionInfo], current: str | None) -> PickDialog:
    """Its result is a session's name, or `ALL`."""
    lines = {ALL: Content("  All sessions")}
    for info in sorted(sessions, key=lambda info: -info.seq):
        when, name = muted(f"{local_time(info.time, '%d %b %H:%M')}  "), muted(f"  {info.session}")
        lines[info.session] = Content.assemble(mark(info.status), when, info.title, name)
    return PickDialog("Sessions", "Show", lines, current)


def checkpoints_dialog(checkpoints: list[CheckpointInfo], seq: int) -> PickDialog:
    """Its result is a checkpoint's name, or `NEW`."""
    width = max((len(info.name) for info in checkpoints), default=0)
    lines = {NEW: Content.styled(f"+ New checkpoint at event {seq}", BUSY)}
    for info in reversed(checkpoints):
        when = muted(f"  {local_time(info.time, '%d %b %H:%M')}  event {info.seq:<5} ")
        lines[info.name] = flag(info.name.ljust(width)) + when + info.title
    return PickDialog("Checkpoints", "Create, or preview a restore", lines)

"""Picking a checkpoint to restore, or asking for a new one."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from korg.board.shapes.travel import CheckpointInfo
from korg.text import local_time
from korg.tui.dialogs.dialog import Dialog, buttons
from korg.tui.words import BUSY, flag, muted

NEW = ""


class CheckpointsDialog(Dialog[str]):
    """Its result is a checkpoint's name, or `NEW`."""

    def __init__(self, checkpoints: list[CheckpointInfo], seq: int) -> None:
        super().__init__("Checkpoints")
        self._checkpoints, self._seq = checkpoints[::-1], seq

    def body(self) -> ComposeResult:
        width = max((len(each.name) for each in self._checkpoints), default=0)
        new = Content.styled(f"+ New checkpoint at event {self._seq}", BUSY)
        yield OptionList(new, *(_line(each, width) for each in self._checkpoints), compact=True)
        yield buttons(("enter", "Create, or preview a restore", "pick"), ("esc", "Cancel", "close"))

    def on_option_list_option_selected(self) -> None:
        self.action_pick()

    def action_pick(self) -> None:
        names = [NEW, *(each.name for each in self._checkpoints)]
        self.answer(names[self.query_one(OptionList).highlighted or 0])


def _line(info: CheckpointInfo, width: int) -> Content:
    when = local_time(info.time, "%d %b %H:%M")
    return flag(info.name.ljust(width)) + muted(f"  {when}  event {info.seq:<5} ") + info.title

"""Picking a file to blame. Typing narrows the list."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, OptionList

from korg.board.shapes.contents import Files
from korg.tui.dialogs.dialog import Dialog, buttons
from korg.tui.words import signed

_LISTED = 200


class FilesDialog(Dialog[str]):
    """Its result is a path: the one that is marked or, if none matches, what was typed."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "move(-1)"), Binding("down", "move(1)")]

    def __init__(self, files: Files) -> None:
        super().__init__(f"Blame which file, as it was at {files.seq}?")
        there = (each for each in files.paths if each.status != "deleted")
        self._paths = self._matches = sorted(there, key=lambda each: not each.status)
        self._typed = Input(placeholder="Type part of a path", compact=True)
        self._options = OptionList(compact=True)
        self._options.can_focus = False

    def body(self) -> ComposeResult:
        yield self._typed
        yield self._options
        yield buttons(("enter", "Blame", "pick"), ("esc", "Cancel", "close"))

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

    def on_input_submitted(self) -> None:
        self.action_pick()

    def on_option_list_option_selected(self) -> None:
        self.action_pick()

    def action_move(self, by: int) -> None:
        self._options.highlighted = (self._options.highlighted or 0) + by

    def action_pick(self) -> None:
        marked = self._options.highlighted
        self.answer(self._typed.value.strip() if marked is None else self._matches[marked].path)

"""Rewinds, undoes, names and forks the selected event. A change is previewed first."""

from asyncio import to_thread
from typing import Any

from textual.app import App

from korg.board import Board
from korg.board.shapes.ledger import Row
from korg.board.shapes.travel import Rewound
from korg.errors import KorgError
from korg.text import count
from korg.tui.calls import ask_until_done
from korg.tui.dialogs.blame import BlameDialog
from korg.tui.dialogs.checkpoints import NEW, CheckpointsDialog
from korg.tui.dialogs.files import FilesDialog
from korg.tui.dialogs.rewind import RewindDialog
from korg.tui.ledger import LedgerPane

_NAME_NOTE = "A name works wherever a seq does, and its snapshot is never dropped."
_FOLDER_NOTE = (
    "A new folder for the files as they were then, without the ignored ones. "
    "A relative path, such as ../another-try, starts in the project."
)


class Travel:
    def __init__(self, app: App[Any], board: Board, ledger: LedgerPane) -> None:
        self._app, self._board, self._ledger = app, board, ledger
        self._ask = app.push_screen_wait

    async def rewind(self) -> None:
        seq, before = self._selected().seq, False
        while True:
            preview = await to_thread(self._board.preview, seq, before)
            side, other = ("before", "After") if before else ("after", "Before")
            title, turn = f"Rewind to just {side} {seq}?", f"{other} it instead"
            if (choice := await self._ask(RewindDialog(title, preview, "Rewind", turn))) != "turn":
                break
            before = not before
        if choice:
            done = await to_thread(self._board.rewind, seq, before, preview.fingerprint)
            self._restored(done, "R takes it back.")

    async def redo(self) -> None:
        preview = await to_thread(self._board.preview_redo)
        if await self._ask(RewindDialog("Redo?", preview, "Redo")):
            done = await to_thread(self._board.redo, preview.fingerprint)
            self._restored(done, "It is taken back.")

    async def undo(self, session: bool) -> None:
        seq = self._selected().seq
        preview = await to_thread(self._board.preview_undo, seq, session)
        title = f"Undo the session of {seq}?" if session else f"Undo {seq}?"
        if await self._ask(RewindDialog(title, preview, "Undo")):
            done = await to_thread(self._board.undo, seq, session, preview.fingerprint)
            self._restored(done, "R takes it back.")

    async def checkpoints(self) -> None:
        seq, board = self._selected().seq, self._board
        name = await self._ask(CheckpointsDialog(await to_thread(board.checkpoints), seq))
        if name == NEW:
            title = f"Name a checkpoint at {seq}"
            made = await ask_until_done(
                self._app, title, _NAME_NOTE, "Create", lambda name: board.checkpoint(name, seq)
            )
            if made:
                self._app.notify(f"Checkpoint {made.name} is at event {made.seq}.", markup=False)
        elif name:
            preview = await to_thread(board.preview_checkpoint, name)
            if await self._ask(RewindDialog(f"Restore {name}?", preview, "Restore")):
                done = await to_thread(board.restore_checkpoint, name, preview.fingerprint)
                self._restored(done, "R takes it back.")

    async def fork(self) -> None:
        seq, board = self._selected().seq, self._board
        made = await ask_until_done(
            self._app,
            f"Fork at {seq}",
            _FOLDER_NOTE,
            "Fork",
            lambda folder: board.fork(seq, folder),
        )
        if made:
            self._app.notify(made.folder, title=f"Forked at {seq}", timeout=10, markup=False)

    async def blame(self) -> None:
        seq = self._selected().seq
        if path := await self._ask(FilesDialog(await to_thread(self._board.files, seq))):
            blame = await to_thread(self._board.blame, seq, path)
            if wrote := await self._ask(BlameDialog(blame)):
                self._ledger.reveal((await to_thread(self._board.detail, wrote)).row)

    def _selected(self) -> Row:
        if row := self._ledger.stream.selected:
            return row
        raise KorgError("Select an event first.")

    def _restored(self, done: Rewound, hint: str) -> None:
        self._app.notify(f"Restored {count(done.restored, 'path')}. {hint}")
        self._ledger.stream.action_follow()

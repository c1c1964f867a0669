"""The app: its dashboard, and the actions that change something. Each asks before it does."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from korg.board import Board
from korg.text import one_line
from korg.tui.calls import EXPECTED, ask_until_done, report
from korg.tui.commands import COMMANDS
from korg.tui.dashboard import Dashboard
from korg.tui.detail import patch_lines
from korg.tui.dialogs.dialog import Confirm, LineDialog
from korg.tui.dialogs.question import QuestionDialog
from korg.tui.themes import DARK, LIGHT
from korg.tui.travel import Travel
from korg.tui.words import BLANK, lines

_TASK_NOTE = "The personas work in worktrees. Your folder changes only when their result lands."
_QUIT = "A campaign is running. Quitting stops it, and `korg resume` goes on from there."


class KorgApp(App[None]):
    """With `asks`, it opens with the question for a task."""

    TITLE = "korg"
    CSS_PATH = "korg.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+q,ctrl+c", "quit", show=False, priority=True)
    ]

    def __init__(self, board: Board, *, asks: bool = False) -> None:
        super().__init__()
        self._board, self._asks = board, asks
        self.dashboard = Dashboard(board, board.root.name)
        self._travel = Travel(self, board, self.dashboard.ledger)
        # The last campaign that was started from here.
        self.started: str | None = None
        self._acting = self._quitting = False
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name

    def get_default_screen(self) -> Screen[None]:
        return self.dashboard

    def on_mount(self) -> None:
        if self._asks:
            self.action_new_task()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is not self.dashboard:
            return
        for command in COMMANDS:
            if self.check_action(command.action.removeprefix("app."), ()):
                run = partial(self.run_action, command.action, screen)
                yield SystemCommand(command.description, command.tooltip, run)
        yield SystemCommand("Theme", "Pick from all themes", self.action_change_theme)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        swarm = self.dashboard.swarm
        under_way = bool(swarm.kind) and swarm.status in ("running", "waiting")
        offered = {"answer": bool(swarm.pending), "abort": under_way, "new_task": not under_way}
        return offered.get(action, True)

    def action_switch_theme(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    def action_new_task(self) -> None:
        self._act(self._new_task)

    def action_answer(self) -> None:
        self._act(self._answer)

    def action_abort(self) -> None:
        self._act(self._abort)

    def action_rewind(self) -> None:
        self._act(self._travel.rewind)

    def action_redo(self) -> None:
        self._act(self._travel.redo)

    def action_undo(self) -> None:
        self._act(partial(self._travel.undo, session=False))

    def action_undo_session(self) -> None:
        self._act(partial(self._travel.undo, session=True))

    def action_checkpoints(self) -> None:
        self._act(self._travel.checkpoints)

    def action_fork(self) -> None:
        self._act(self._travel.fork)

    def action_blame(self) -> None:
        self._act(self._travel.blame)

    async def action_quit(self) -> None:
        if not self._quitting:
            self._quitting = True
            self.run_worker(self._quit())

    def _act(self, action: Callable[[], Awaitable[None]]) -> None:
        """One at a time, so that a key that is pressed twice does not do it twice."""

        async def act() -> None:
            try:
                await action()
            except EXPECTED as error:
                report(self, error)
            finally:
                self._acting = False

        if not self._acting:
            self._acting = True
            self.run_worker(act())

    async def _new_task(self) -> None:
        title = "What should korg do?"
        if started := await ask_until_done(self, title, _TASK_NOTE, "Send", self._board.start):
            self.started = started
            self.dashboard.show_newest()

    async def _answer(self) -> None:
        if not self.dashboard.swarm.pending:
            return
        question, diff = self.dashboard.swarm.pending[0], BLANK
        if question.candidate:
            detail = await to_thread(self._board.detail, question.candidate)
            diff = await to_thread(lines, patch_lines(detail))
        while choice := await self.push_screen_wait(QuestionDialog(question, diff)):
            text: str | None = ""
            if choice == "amend":
                text = await self.push_screen_wait(LineDialog("Amend", question.amend))
            if text is not None:
                await to_thread(self._board.decide, question.seq, choice, text)
                return

    async def _abort(self) -> None:
        swarm = self.dashboard.swarm
        text = f"{one_line(swarm.task, 200)}\n\nIts workers stop. What they did stays recorded."
        if await self.push_screen_wait(Confirm("Abort this run?", text, "Abort")):
            await to_thread(self._board.abort, swarm.session)

    async def _quit(self) -> None:
        leads = await to_thread(self._board.running)
        asked = Confirm("Quit?", _QUIT, "Stop and quit")
        agreed = await self.push_screen_wait(asked) if leads else True
        if agreed:
            self.exit()
        self._quitting = False

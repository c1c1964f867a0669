"""The screen of panes. It follows the ledger, whoever writes it."""

import asyncio
from asyncio import to_thread
from functools import partial
from time import monotonic
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import ActiveBinding, Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Footer

from korg.board import Board
from korg.board.shapes.ledger import Chain, Filter
from korg.board.shapes.swarm import Swarm
from korg.tui.calls import EXPECTED, Refresher, explain, report
from korg.tui.commands import COMMANDS, WIDE_ONLY, key_lines
from korg.tui.detail import DetailPane, detail_text
from korg.tui.dialogs.approvals import QuestionDialog
from korg.tui.dialogs.dialog import CLOSE, TextDialog
from korg.tui.dialogs.pickers import sessions_dialog
from korg.tui.gauges import Gauges
from korg.tui.header import Banner, Header, chain_lines
from korg.tui.ledger import LedgerPane
from korg.tui.swarm import GatesPane, SwarmPane

_WIDE = 120
_POLL_SECONDS = 0.05
# A leader that dies, and a line that is forged, add no event.
_RECHECK_SECONDS = 1.0
# Reading a long ledger again after an edit takes a while, and "verified" must not stand meanwhile.
_VERDICT_SECONDS = 3.0


class Dashboard(Screen[None]):
    AUTO_FOCUS = "Stream"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_WIDE, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-low"), (38, "-tall")]  # noqa: RUF012
    ALLOW_IN_MAXIMIZED_VIEW = "Header, Banner, Footer"
    BINDINGS: ClassVar[list[BindingType]] = [*COMMANDS, Binding("escape", "back", show=False)]

    def __init__(self, board: Board, project: str) -> None:
        super().__init__()
        self._board = board
        self.swarm, self.chain = Swarm(), Chain("verifying")
        self.ledger, self.event = LedgerPane(board), DetailPane()
        self._header, self._banner, self._gauges = Header(project), Banner(), Gauges()
        self._swarm_pane, self._gates = SwarmPane(), GatesPane()
        self._swarms = Refresher(self._load_swarm, 0.1)
        self._chains = Refresher(self._load_chain, 0.2)
        self._details = Refresher(self._load_detail, 0.08)
        self._complaints: set[str] = set()
        self._verified_at = monotonic()

    def compose(self) -> ComposeResult:
        yield self._header
        with Horizontal(id="panes"):
            yield Vertical(self._swarm_pane, self._gates, self._gauges, id="side")
            yield Vertical(self.ledger, self.event, id="main")
        yield self._banner
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._show_swarm(self.swarm)
        for refresher in (self.ledger.rows, self._swarms, self._chains, self._details):
            self.run_worker(refresher.serve(self._complain))
        self.run_worker(self._follow())
        self.set_interval(_RECHECK_SECONDS / 2, self._expire_verdict)

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        """What the footer shows."""
        hidden = WIDE_ONLY if self.app.size.width < _WIDE else set()
        active = super().active_bindings
        return {key: each for key, each in active.items() if key not in hidden}

    def on_resize(self) -> None:
        self.refresh_bindings()

    def narrow(self, wanted: Filter) -> None:
        self.ledger.narrow(wanted)
        self._swarms.request()

    def show_newest(self) -> None:
        self.ledger.close_search()
        self.narrow(Filter())
        self.ledger.stream.action_follow()

    def on_stream_moved(self) -> None:
        self._details.request()

    def action_search(self) -> None:
        self.minimize()
        self.ledger.open_search()

    def action_filter(self) -> None:
        was = self.ledger.filter
        self.narrow(replace(was, changes=not (was.changes or was.failed), failed=was.changes))

    def action_abandoned(self) -> None:
        self.narrow(replace(self.ledger.filter, abandoned=not self.ledger.filter.abandoned))

    def action_sessions(self) -> None:
        self.run_worker(self._pick_session(), group="sessions", exclusive=True)

    def action_chain(self) -> None:
        self.app.push_screen(TextDialog("The chain", partial(chain_lines, self.chain), CLOSE))

    def action_keys(self) -> None:
        self.app.push_screen(TextDialog("Keys", partial(key_lines, self.app), CLOSE))

    def action_open_event(self) -> None:
        self.minimize()
        self.event.focus()

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.ledger if self.ledger.has_focus_within else self.focused, False)

    def action_back(self) -> None:
        """Out of the search, then back to the stream, then to all events."""
        if self.ledger.search.display and self.ledger.has_focus_within:
            self.ledger.close_search()
        elif self.ledger.stream.has_focus:
            self.narrow(Filter())
        else:
            self.ledger.stream.focus()

    async def _pick_session(self) -> None:
        try:
            sessions = await to_thread(self._board.sessions)
        except EXPECTED as error:
            report(self.app, error)
            return
        dialog = sessions_dialog(sessions, self.ledger.filter.session)
        if (picked := await self.app.push_screen_wait(dialog)) is not None:
            self.narrow(replace(self.ledger.filter, session=picked or None))

    async def _follow(self) -> None:
        seen, due = 0, 0.0
        while True:
            try:
                tip = await to_thread(self._board.tip)
            except EXPECTED as error:
                self._complain(error)
                tip = seen
            if tip != seen:
                self.ledger.renew()
            if tip != seen or monotonic() >= due:
                self._swarms.request()
                self._chains.request()
                seen, due = tip, monotonic() + _RECHECK_SECONDS
            await asyncio.sleep(_POLL_SECONDS)

    async def _load_swarm(self) -> None:
        swarm = await to_thread(self._board.swarm, self.ledger.filter.session)
        if swarm.status != self.swarm.status:
            self.ledger.renew()
        if swarm != self.swarm:
            self._show_swarm(swarm)
        if swarm.loading:
            self._swarms.request()
        asking = self.app.screen
        if isinstance(asking, QuestionDialog) and not self.is_pending(asking.question.seq):
            asking.action_choose("close")
            self.notify("That question is no longer open.")

    def is_pending(self, seq: int) -> bool:
        return any(question.seq == seq for question in self.swarm.pending)

    def _show_swarm(self, swarm: Swarm) -> None:
        was, self.swarm = self.swarm, swarm
        self._header.swarm = self._gauges.swarm = swarm
        self._banner.pending = swarm.pending
        self._swarm_pane.show(swarm)
        self._gates.show(swarm.gates)
        if swarm.status != was.status:
            self.refresh_bindings()

    async def _load_chain(self) -> None:
        chain = await to_thread(self._board.chain)
        if chain.state == "invalid" and self.chain.state != "invalid":
            told = "\n".join(chain.problems[:1])
            self.notify(told, title="The chain is broken", severity="error", markup=False)
        self.chain = self._header.chain = chain
        self._verified_at = monotonic()
        if chain.state == "verifying":
            self._chains.request()

    def _expire_verdict(self) -> None:
        if self.chain.state == "valid" and monotonic() > self._verified_at + _VERDICT_SECONDS:
            self.chain, self._header.chain = Chain("verifying", total=self.chain.total), None

    async def _load_detail(self) -> None:
        row = self.ledger.stream.selected
        if row == self.event.row:
            return
        detail = None
        try:
            detail = await to_thread(self._board.detail, row.seq) if row else None
        finally:
            # An event that cannot be read must not leave another one standing in for it.
            self.event.show(row, detail, await to_thread(detail_text, detail))

    def _complain(self, error: Exception) -> None:
        """Once for each fault, as polling meets it again and again."""
        if explain(error) not in self._complaints:
            self._complaints.add(explain(error))
            report(self.app, error)

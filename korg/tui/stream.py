"""The ledger's stream as a causal tree. Only the lines in sight are drawn."""

from typing import ClassVar

from textual import events, on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.scrollbar import ScrollTo, ScrollUp
from textual.strip import Strip
from textual.visual import Visual

from korg.board.shapes.ledger import Page, Row
from korg.history.events import ApprovalRequested, FilesChanged, Gap, LedgerRewind, WorkerFinished
from korg.ledger.events import INFERENCE, PROMPT
from korg.text import count, local_time
from korg.tui.words import BAD, BLANK, BUSY, MUTED, WARN, flag, muted, signed, spread

_LOAD_WITHIN = 10


class Stream(ScrollView, can_focus=True):
    ALLOW_MAXIMIZE = True
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"stream--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", "Previous event", show=False),
        Binding("down,j", "move(1)", "Next event", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "oldest", "Oldest loaded", show=False),
        Binding("end,G", "follow", "Follow the newest", show=False),
        Binding("enter", "screen.open_event", "Open the event", show=False),
    ]

    class Moved(Message):
        """The selection changed, or whether it follows the newest event."""

    class Resumed(Message):
        """It follows again, and may have missed events."""

    class NearsStart(Message):
        """Older rows are wanted."""

    def __init__(self) -> None:
        super().__init__()
        self.page = Page()
        self.following = True
        self._cursor = 0
        self._digits = 1
        self._placeholder = BLANK

    @property
    def selected(self) -> Row | None:
        return self.page.rows[self._cursor] if self.page.rows else None

    def show(self, page: Page, placeholder: Content) -> None:
        """Unless it follows, the selected row stays selected, and where it is on the screen."""
        was, line = self.selected, self._cursor - self.scroll_offset.y
        self.page, self._placeholder = page, placeholder
        seqs = [row.seq for row in page.rows]
        self._digits = len(str(max(seqs, default=0)))
        self.virtual_size = Size(0, len(seqs))
        # Scrolling is bounded by the height that the last layout knew.
        self._scroll_update(self.virtual_size)
        if self.following or was is None:
            self._select(seqs.index(max(seqs)) if seqs else 0)
        else:
            self._cursor = _nearest(page.rows, was.seq)
            self.scroll_to(y=self._cursor - line, animate=False, immediate=True)
            self._moved()

    def show_at(self, page: Page, seq: int) -> None:
        self.following = False
        self.show(page, BLANK)
        self._select(_nearest(page.rows, seq))

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        rows, style = self.page.rows, self.visual_style
        if not rows:
            told = self._placeholder.wrap(max(width - 2, 1))
            text = " " + told[y - 1] if 0 < y <= len(told) else BLANK
        elif index < len(rows):
            selected = index == self._cursor
            text = Content.styled("▌" if selected else " ", "$text-primary")
            text += row_line(rows[index], self._digits, width - 2)
            style = self.get_visual_style("stream--cursor") if selected else style
        else:
            text = BLANK
        strips = Visual.to_strips(self, text.truncate(width, pad=True), width, 1, style)
        return strips[0] if strips else Strip.blank(width)

    def action_move(self, by: int) -> None:
        rows = self.page.rows
        if not rows:
            return
        index = min(max(self._cursor + by, 0), len(rows) - 1)
        # With parallel workers, the last line need not be the newest event.
        if by > 0 and index == len(rows) - 1 and rows[index].seq == max(row.seq for row in rows):
            self.action_follow()
        else:
            self.following = False
            self._select(index)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_oldest(self) -> None:
        self.action_move(-len(self.page.rows))

    def action_follow(self) -> None:
        self.following = True
        self.show(self.page, self._placeholder)
        self.post_message(self.Resumed())

    async def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and (index := at.y + self.scroll_offset.y) < len(self.page.rows):
            self.following = False
            self._select(index)
            if event.chain > 1:
                await self.run_action("screen.open_event")

    def on_resize(self) -> None:
        self._select(self._cursor)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._want_older()

    @on(events.MouseScrollUp)
    @on(ScrollUp)
    @on(ScrollTo)
    def _stop_following(self) -> None:
        if self.max_scroll_y:
            self.following = False
            self._moved()

    def _select(self, index: int) -> None:
        self._cursor = index
        if self.following:
            self.scroll_to(y=self.max_scroll_y, animate=False, immediate=True)
        self.scroll_to_region(Region(0, index, 1, 1), animate=False, immediate=True)
        self._moved()

    def _moved(self) -> None:
        self.refresh()
        self.post_message(self.Moved())
        self._want_older()

    def _want_older(self) -> None:
        fills = len(self.page.rows) > self.size.height
        near = self.scroll_y < _LOAD_WITHIN and not (self.following and fills)
        if near and self.page.older is not None:
            self.post_message(self.NearsStart())


def _nearest(rows: list[Row], seq: int) -> int:
    """The row of `seq`, or of the close that took its place, or else the closest in time."""
    return min(
        range(len(rows)),
        key=lambda index: 0 if rows[index].started == seq else abs(rows[index].seq - seq),
        default=0,
    )


_ROOMY = 72
_ACTIONS = {
    PROMPT: "bold $text-accent",
    INFERENCE: BUSY,
    LedgerRewind.TYPE: f"bold {WARN}",
    Gap.TYPE: f"bold {BAD}",
    FilesChanged.TYPE: "italic",
    ApprovalRequested.TYPE: f"bold {WARN}",
    WorkerFinished.TYPE: MUTED,
}


def place_label(place: str) -> str:
    """A row's worktree and branch in short, with a name that both have said once."""
    name, _, branch = place.removeprefix("in worktree ").rpartition(" on ")
    return name if name == branch else place.removeprefix("in worktree ")


def row_line(row: Row, digits: int, width: int) -> Content:
    """The description gives way, the marks at the right never do."""
    roomy = width >= _ROOMY
    # A persona is named where its worker starts, and a prompt is the user's.
    names_agent = row.agent not in ("", row.action) and not row.persona and row.tool != PROMPT
    left = Content.assemble(
        (f"{row.seq:>{digits}} ", MUTED),
        (f"{local_time(row.time, '%H:%M:%S'):8} " if roomy else "", MUTED),
        (row.lines, f"{MUTED} 60%"),
        (f"{row.agent} " if names_agent else "", "$text-secondary"),
        (row.action, _ACTIONS.get(row.tool or row.type, "bold")),
        (f" {row.detail}", MUTED if row.tool == INFERENCE else ""),
    )
    names = Content(" ").join(map(flag, row.checkpoints)).truncate(width // 3, ellipsis=True)
    lost = Content.styled(row.lost and f"! {row.lost}", BAD).truncate(width // 2, ellipsis=True)
    marks = [
        names,
        _trouble(row),
        lost,
        _changes(row, width // 3),
        muted(place_label(row.place)).truncate(width // 4, ellipsis=True),
        muted("abandoned" * row.abandoned),
    ]
    if row.abandoned:
        left = left.stylize(f"strike {MUTED}", digits + 1)
    return spread(left, Content(" ").join(filter(None, marks)), width)


def _trouble(row: Row) -> Content:
    if row.failed:
        return Content.styled(f"✗ {row.trouble}".rstrip(), BAD)
    return Content.styled(row.trouble, WARN)


def _changes(row: Row, width: int) -> Content:
    if not row.changes:
        return BLANK
    named = Content(" ").join(signed(change.status, change.path) for change in row.changes)
    if named.cell_length <= width and row.changed <= len(row.changes):
        return named
    return Content.styled(count(row.changed, "file"), WARN)

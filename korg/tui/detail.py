"""The selected event: its highlighted diff, its arguments and its result."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from korg.board.shapes.ledger import Detail, FilePatch, Row
from korg.ledger.events import INFERENCE
from korg.text import count, local_time
from korg.tui.pane import Scroller
from korg.tui.words import BAD, BLANK, GOOD, MUTED, WARN, heading, line_counts, lines, muted, signed

# Laying out more would hold up the keys.
LINES_SHOWN = 600

_KEY = r"(?m)^[\w.-]+:(?= |$)"
_SIDES = {"+": (GOOD, "on $success 14%"), "-": (BAD, "on $error 14%")}
_KINDS = {
    "": "",
    "comment": MUTED,
    "keyword": "$text-accent",
    "string": "$text-secondary",
    "number": WARN,
    "name": "$text-primary",
}


def patch_lines(detail: Detail) -> Iterator[Content]:
    """Each file is named, also once there is no room left for its lines."""
    room, cut = LINES_SHOWN, bool(detail.more)
    for patch in detail.patches:
        counts = muted("binary") if patch.binary else line_counts(patch.added, patch.removed)
        yield BLANK
        yield signed(patch.status, patch.path).stylize("bold") + "  " + counts
        hunks = patch.text.removesuffix("\n").split("\n") if patch.text else []
        yield from _hunks(patch, hunks[:room])
        cut = cut or patch.truncated or len(hunks) > room
        room = max(room - len(hunks), 0)
    if cut:
        files = f", with {count(detail.more, 'more file')}" if detail.more else ""
        yield Content.styled(f"… `korg show {detail.row.seq}` has the rest{files}.", WARN)
    if detail.note:
        yield Content.styled(detail.note, WARN)


def _hunks(patch: FilePatch, hunks: list[str]) -> Iterator[Content]:
    for number, line in enumerate(hunks):
        pieces = patch.highlighted[number] if number < len(patch.highlighted) else [("", line[1:])]
        sign = line[:1]
        code = Content.assemble(*((text, _KINDS[kind]) for kind, text in pieces)).expand_tabs(4)
        if sign in _SIDES:
            colour, ground = _SIDES[sign]
            yield Content.assemble((sign, colour), code).stylize_before(ground)
        else:
            yield sign + code if sign == " " else muted(line)


class DetailPane(Scroller):
    BORDER_TITLE = "Event"

    row: Row | None = None

    def compose(self) -> ComposeResult:
        # Kept, as a detail that was being loaded may arrive while the dashboard closes.
        self._text = Static(detail_text(None))
        yield self._text

    def show(self, row: Row | None, detail: Detail | None, text: Content) -> None:
        if not (row and self.row and row.seq == self.row.seq):
            self.scroll_home(animate=False)
        self.row = row
        self.border_title = Content(f"Event {row.seq} · {row.action}" if row else "Event")
        self.border_subtitle = Content(f"hash {detail.hash[:12]}" if detail else "")
        self._text.update(text)


def detail_text(detail: Detail | None) -> Content:
    return lines(_lines(detail)) if detail else muted("No event to show.")


def _lines(detail: Detail) -> Iterator[Content]:
    row = detail.row
    facts = (
        row.agent,
        local_time(row.time, "%d %b %H:%M:%S"),
        f"{detail.duration_ms:,} ms" if detail.duration_ms else "",
        f"caused by {row.parent}" if row.parent else "",
        "in a worktree" if row.speculative else row.place,
        "abandoned" if row.abandoned else "",
    )
    yield muted(" · ".join(filter(None, facts)))
    if row.trouble:
        yield Content.styled(row.trouble, BAD if row.failed else WARN)
    if row.lost:
        yield Content.styled(f"! {row.lost}", BAD)
    if row.private:
        yield Content(f"Private files changed: {row.private}")
    if detail.redacted:
        yield Content.styled(f"Redacted: {', '.join(detail.redacted)}", WARN)
    yield from patch_lines(detail)
    yield from _section(heading("Arguments" if row.tool else "Fields"), detail.args, row.seq)
    note = "a model's words, not a finding" if row.tool == INFERENCE else ""
    yield from _section(heading("Result", note), detail.result, row.seq)


def _section(title: Content, text: str, seq: int) -> Iterator[Content]:
    if not text:
        return
    parts = text.rstrip("\n").split("\n")
    yield BLANK
    yield title
    yield Content("\n".join(parts[:LINES_SHOWN])).highlight_regex(_KEY, style="$text-secondary")
    if len(parts) > LINES_SHOWN:
        yield Content.styled(f"… `korg show {seq}` has the rest.", WARN)

"""How a prompt, a step or any other event is drawn in a list."""

from collections.abc import Callable

from textual.content import Content

from korg.board.shapes.ledger import Row
from korg.board.shapes.prompts import PromptCard
from korg.history.events import ApprovalRequested, FilesChanged, Gap, LedgerRewind, WorkerFinished
from korg.ledger.events import INFERENCE, PROMPT
from korg.text import count, local_time, one_line
from korg.tui.words import (
    BAD,
    BLANK,
    BUSY,
    MUTED,
    UNDONE,
    WARN,
    button,
    dotted,
    flag,
    line_counts,
    mark,
    muted,
    signed,
    spread,
)

RAIL = Content.styled("  │ ", f"{MUTED} 60%")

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


def event_line(row: Row, digits: int, width: int) -> Content:
    """A row of the ledger, with its seq and the lines that lead to its cause."""
    # A persona is named where its worker starts, and a prompt is the user's.
    names_agent = row.agent not in ("", row.action) and not row.persona and row.tool != PROMPT
    lead = Content.assemble(
        (f"{row.seq:>{digits}} ", MUTED),
        (f"{local_time(row.time, '%H:%M:%S'):8} " if width >= _ROOMY else "", MUTED),
        (row.lines, f"{MUTED} 60%"),
        (f"{row.agent} " if names_agent else "", "$text-secondary"),
    )
    return _line(lead, row, width)


def step_line(row: Row, width: int, latest: bool = False) -> Content:
    """A step beneath its prompt."""
    lead = muted("  last step: ") if latest else RAIL
    who = f"{row.persona.capitalize()} " if row.persona else ""
    return _line(lead + Content.styled(who, "$text-secondary"), row, width)


def prompt_line(card: PromptCard, unfolded: bool, width: int) -> Content:
    text = one_line(" ".join(card.text[: 4 * width].split()))
    style = f"strike {MUTED}" if card.undone else "bold"
    left = Content.assemble(muted("▾ " if unfolded else "▸ "), (text, style))
    status = undone(card) or (mark(card.status, card.status) if card.status else BLANK)
    when = muted(local_time(card.time, "%H:%M") if width >= _ROOMY * 2 // 3 else "")
    return spread(left, Content(" ").join(filter(None, [status, when])), width)


def undone(card: PromptCard) -> Content:
    if card.undone:
        return UNDONE
    return Content.styled("↶ partly undone", WARN) if card.partly_undone else BLANK


def prompt_facts(card: PromptCard) -> Content:
    """What a prompt changed, checked and cost."""
    if card.loading:
        return muted("counting…")
    files = muted(count(card.changed, "file") if card.changed else "no file changed")
    if card.added or card.removed:
        files += " " + line_counts(card.added, card.removed)
    # A check often fails before it passes, so the last one gives the mark.
    checks = mark(card.last_check, card.checks) if card.checks else BLANK
    return dotted(files, checks, muted(card.cost))


def with_buttons(draw: Callable[[int], Content], row: Row | PromptCard, width: int) -> Content:
    """The line that `draw` makes for a width, followed by what can be done with its row."""
    offers = [
        (isinstance(row, PromptCard) and row.resumable, "c", "Resume", "resume"),
        (row.undoable, "u", "Undo", "undo"),
        (row.rewindable, "w", "Rewind to before", "rewind_to_before"),
    ]
    buttons = BLANK.join(
        " " + button(key, label, f"app.do({name!r})")
        for offered, key, label, name in offers
        if offered
    )
    return draw(width - buttons.cell_length) + buttons


def _line(lead: Content, row: Row, width: int) -> Content:
    """The description gives way, the marks at the right never do."""
    what = Content.assemble(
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
        muted(row.place_label).truncate(width // 4, ellipsis=True),
        muted("abandoned" * row.abandoned),
        UNDONE if row.undone else BLANK,
    ]
    if row.abandoned or row.undone:
        what = what.stylize(f"strike {MUTED}")
    return spread(lead + what, Content(" ").join(filter(None, marks)), width)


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

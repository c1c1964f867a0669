"""One line of the ledger's stream."""

from textual.content import Content

from korg.board.shapes.ledger import Row
from korg.history.events import ApprovalRequested, FilesChanged, Gap, LedgerRewind, WorkerFinished
from korg.ledger.events import INFERENCE, PROMPT
from korg.text import count, local_time
from korg.tui.words import BAD, BLANK, BUSY, MUTED, WARN, flag, muted, signed, spread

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
    marks = [names, _trouble(row), _changes(row, width // 3), muted("abandoned" * row.abandoned)]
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

"""Diffs, with the code in them highlighted."""

from collections.abc import Iterator

from textual.content import Content

from korg.board.shapes.contents import Detail, FilePatch
from korg.text import count
from korg.tui.words import BAD, BLANK, GOOD, MUTED, WARN, line_counts, muted, signed

# Laying out more would hold up the keys.
LINES_SHOWN = 600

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

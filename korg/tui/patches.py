"""Diffs, with the code in them highlighted."""

from collections.abc import Iterator

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype
from textual.content import Content

from korg.board.shapes import Detail, FilePatch
from korg.text import count
from korg.tui.words import BAD, BLANK, GOOD, MUTED, WARN, line_counts, muted, signed

# Laying out more would hold up the keys.
LINES_SHOWN = 600

_LONGEST_HIGHLIGHTED = 300
_SIDES = {"+": (GOOD, "on $success 14%"), "-": (BAD, "on $error 14%")}
_TOKENS = {
    Comment: MUTED,
    Keyword: "$text-accent",
    String: "$text-secondary",
    Number: WARN,
    Name.Function: "$text-primary",
    Name.Class: "$text-primary",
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
    language = find_lexer_class_for_filename(patch.path) if hunks else None
    lexer = language(stripnl=False, ensurenl=False) if language else None
    for line in hunks:
        sign, code = line[:1], line[1:].expandtabs(4)
        if sign in _SIDES:
            colour, ground = _SIDES[sign]
            yield Content.assemble((sign, colour), _code(code, lexer)).stylize_before(ground)
        else:
            yield sign + _code(code, lexer) if sign == " " else muted(line)


def _code(code: str, lexer: Lexer | None) -> Content:
    if lexer is None or len(code) > _LONGEST_HIGHLIGHTED:
        return Content(code)
    return Content.assemble(
        *(
            (
                text,
                next(
                    (style for kind, style in _TOKENS.items() if is_token_subtype(token, kind)), ""
                ),
            )
            for _, token, text in lexer.get_tokens_unprocessed(code)
        )
    )

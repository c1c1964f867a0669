"""Styled text that several panes share.

All of it is `Content`, which Textual never reads as markup. A bare `str` given to a widget is.
"""

from collections.abc import Iterable

from textual.content import Content

MUTED = "$foreground-muted"
GOOD = "$text-success"
WARN = "$text-warning"
BAD = "$text-error"
BUSY = "$text-primary"
BLANK = Content("")

# Each state has a shape as well as a colour, for terminals and eyes without colour.
_MARKS = {
    ("working", "running", "verifying"): ("●", BUSY),
    ("waiting",): ("?", WARN),
    ("done", "ok", "succeeded", "passed", "valid"): ("✓", GOOD),
    ("failed", "blocked", "invalid"): ("✗", BAD),
    ("warning", "interrupted", "aborted"): ("!", WARN),
}
_SIGNS = {"added": ("+", GOOD), "modified": ("~", WARN), "deleted": ("-", BAD)}


def mark(state: str, words: str = "") -> Content:
    found = (look for states, look in _MARKS.items() if state in states)
    sign, style = next(found, ("○", MUTED))
    return Content.styled(f"{sign} {words}", style)


def muted(text: str) -> Content:
    return Content.styled(text, MUTED)


def flag(name: str) -> Content:
    return Content.styled(f"◆ {name}", "bold $text-accent")


def heading(text: str, note: str = "") -> Content:
    return Content.assemble((text, f"bold {BUSY}"), (f"  {note}" if note else "", MUTED))


def lines(parts: Iterable[Content]) -> Content:
    return Content("\n").join(parts)


def signed(status: str, path: str) -> Content:
    sign, style = _SIGNS.get(status, _SIGNS["modified"])
    return Content.styled(sign + path, style)


def line_counts(added: int, removed: int) -> Content:
    return Content.assemble((f"+{added}", GOOD), " ", (f"-{removed}", BAD))


def short_number(number: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.1f}" if number < 10 and number % 1 else f"{number:.0f}"


def spread(left: Content, right: Content, width: int) -> Content:
    """One line of `width` cells. `left` gives way."""
    room = max(width - right.cell_length - bool(right), 0)
    left = left.truncate(room, ellipsis=True)
    return left + " " * max(width - left.cell_length - right.cell_length, 0) + right


def hanging(lead: Content, text: Content, width: int) -> Content:
    """`text` after `lead`, wrapped under itself."""
    indent = lead.cell_length
    wrapped = text.wrap(max(width - indent, 8))
    return lead + Content("\n" + " " * indent).join(line.rstrip() for line in wrapped)

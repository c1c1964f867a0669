"""Gives blame the text of an earlier version of a file, however large that version was."""

from codecs import BOM_UTF8

from korg.history.read import TracedLines
from korg.workspace.content import MOST_IN_MEMORY, PART, Content
from korg.workspace.objects import BadObject, Store
from korg.workspace.trees import whole_lines

# What a formatter may add to a line or take from it.
_FORMAT = b" \t\r\f\v\0'\"\\,;()" + BOM_UTF8


def stored_text(store: Store, oid: str | None, lines: TracedLines) -> bytes:
    return text_for(lines, oid, store.content(oid)) if oid else b""


def text_for(lines: TracedLines, oid: str, content: Content) -> bytes:
    """The version's bytes, or of a large one only the lines that may be among `lines`.

    Raises `BadObject` if it repeats those too often to hold them, so that nobody gets the credit.
    """
    if content.size <= MOST_IN_MEMORY:
        return content.whole()
    sought = set(lines.text.translate(None, _FORMAT).split(b"\n")[:-1])
    kept, room = bytearray(), len(lines.text) + PART
    for stretch in filter(None, whole_lines(content.parts(), room)):
        for line in stretch.removesuffix(b"\n").split(b"\n"):
            if line.translate(None, _FORMAT) in sought:
                kept += line + b"\n"
        if len(kept) > room:
            raise BadObject(oid, "is too large to compare by lines")
    return bytes(kept)

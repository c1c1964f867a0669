"""A step's diffs, without secrets. Snapshots hold files as they were, so they are redacted here."""

from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element

import pygit2

from korg.ledger.redaction import redact_text
from korg.serve.report.markup import tag
from korg.text import count, one_line
from korg.workspace.objects.store import Store
from korg.workspace.trees.diff import absence
from korg.workspace.trees.snapshot import Change

MAX_FILES = 50
MAX_FILE_BYTES = 2**20
MAX_LINES = 500
MAX_LINE_CHARACTERS = 1000

_TONES = {"+": "div.good", "-": "div.bad", " ": "div"}


def diffs(store: Store, changes: list[Change]) -> Iterator[Element]:
    for change in changes[:MAX_FILES]:
        path = tag("code", one_line(redact_text(change.path)))
        title = tag("summary", path, tag("span.faint", change.status))
        yield tag("details.patch", title, *_diff(store, change), open="")
    if changes[MAX_FILES:]:
        yield _note(f"… and {count(len(changes) - MAX_FILES, 'more file')}.")


def _diff(store: Store, change: Change) -> Iterator[Element]:
    if why := absence(store, change):
        yield _note(f"A version of this file was {why}.")
        return
    sides = [store.read_blob(oid) if oid else b"" for oid in (change.before, change.after)]
    if change.status == "modified" and change.before_mode != change.after_mode:
        yield _note(f"Mode {change.before_mode} → {change.after_mode}.")
    if sides[0] == sides[1]:
        return
    if any(b"\0" in side for side in sides):
        yield _note("A binary file.")
    elif any(len(side) > MAX_FILE_BYTES for side in sides):
        yield _note("Too large to show.")
    else:
        # Each side is redacted whole: a hunk may lack the line that gives a secret away.
        old, new = (redact_text(side.decode(errors="replace")).encode() for side in sides)
        lines = _lines(pygit2.Patch.create_from(old, new))
        shown = list(islice(lines, MAX_LINES))
        yield (
            tag("div.code", *shown) if shown else _note("Only redacted or unreadable text differs.")
        )
        if next(lines, None) is not None:
            yield _note(f"Cut short after {MAX_LINES} lines.")


def _lines(patch: pygit2.Patch) -> Iterator[Element]:
    for hunk in patch.hunks:
        yield tag("div.idle", hunk.header.rstrip())
        for line in hunk.lines:
            if line.origin in _TONES:
                text = line.origin + line.content.removesuffix("\n").removesuffix("\r")
                cut = "…" * (len(text) > MAX_LINE_CHARACTERS)
                number = {"data-number": str(line.new_lineno)} if line.origin != "-" else {}
                yield tag(_TONES[line.origin], text[:MAX_LINE_CHARACTERS], cut, **number)


def _note(text: str) -> Element:
    return tag("p.faint", text)

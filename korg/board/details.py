"""One event in full."""

import json
from collections.abc import Iterator
from typing import Any

from korg.board.files import patches_by
from korg.board.rows import row_holding, row_of
from korg.board.shapes.contents import Detail
from korg.errors import KorgError
from korg.history.project.projects import Project
from korg.history.read.entries import close_of, entry_of
from korg.history.read.timeline import Timeline
from korg.text import one_line, printable

TEXT_CHARACTERS = 40_000

_PLUMBING = frozenset(
    {"event_type", "timestamp", "started", "redacted", "payload_refs", "before", "after", "changes"}
)


def detail(project: Project, seq: int) -> Detail:
    ledger, timeline = project.ledger, Timeline(project.ledger)
    named = ledger.event(seq)
    event = close_of(ledger, named) or named
    entry = entry_of(project, event, abandoned=not timeline.is_live(event.seq))
    body = event.body
    args = entry.args if entry.tool else {k: v for k, v in body.items() if k not in _PLUMBING}
    redacted, duration = entry.read(body.get("redacted", [])), body.get("duration_ms")
    try:
        (patches, more), note = patches_by(project, event), ""
    except KorgError as error:
        patches, more, note = [], 0, one_line(f"The diff cannot be shown. {error.message}")
    cause = entry.parent and row_holding(
        project, None if entry.abandoned else timeline, entry.parent
    )
    return Detail(
        row_of(entry, cause),
        pretty(entry.read(args)),
        pretty(entry.read(body.get("result"))),
        [one_line(name) for name in (redacted if isinstance(redacted, list) else [redacted])],
        event.hash,
        duration if type(duration) is int else None,
        patches,
        more,
        note,
    )


def pretty(value: Any) -> str:
    """Like YAML, so that text of many lines reads as it was written."""
    lines, room = [], TEXT_CHARACTERS
    for line in () if value in (None, {}) else _lines(value, ""):
        lines.append(printable(line[:room]))
        room -= len(line) + 1
        if room <= 0:
            lines.append("… cut short; `korg show` has it all")
            break
    return "\n".join(lines)


def _lines(value: Any, indent: str, label: str = "") -> Iterator[str]:
    lead, inner = indent + one_line(label), indent + "  " * bool(label)
    if isinstance(value, dict) and value:
        members = [(f"{key}:", item) for key, item in value.items()]
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        members = [("-", item) for item in value]
    elif isinstance(value, str) and "\n" in value.rstrip("\n"):
        yield from [lead] * bool(label)
        yield from (f"{inner}│ {line}" for line in value.rstrip("\n").split("\n"))
        return
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield lead + " " * bool(label) + text.rstrip("\n")
        return
    yield from [lead] * bool(label)
    for name, item in members:
        yield from _lines(item, inner, name)

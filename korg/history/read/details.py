"""All that an entry holds, and how it is laid out as text, for the views that show one in full."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from korg.history.events import AgentToolCall, AnyEvent
from korg.history.read.entries import Entry
from korg.ledger.canonical import Json
from korg.text import one_line, printable

TEXT_CHARACTERS = 40_000

# The stored names of the fields that every view shows in a place of their own.
_PLACED = frozenset(
    {"source_agent", "tool_name", "agent", "tool", "args", "input", "result", "success"}
    | {"duration_ms", "started", "before", "after", "changes"}
    | {"named_before", "named_after", "named_changes", "lost"}
)


@dataclass(frozen=True)
class Details:
    """An entry's values, with their blobs read."""

    args: Any
    result: Any
    # The fields that are none of the others.
    fields: Json
    duration_ms: int | None
    # The dotted names of the fields that held a secret.
    redacted: list[str]


def details_of(entry: Entry) -> Details:
    body = entry.body
    ended = body if isinstance(body, AgentToolCall) else None
    return Details(
        entry.call.args if entry.call else None,
        ended.result if ended else None,
        {key: value for key, value in body.fields().items() if key not in _PLACED},
        ended.duration_ms if ended else None,
        body.read_as(AnyEvent).redacted,
    )


def pretty(value: Any) -> str:
    """The lines of `value` as one printable text, which is cut short if it is long."""
    lines, room = [], TEXT_CHARACTERS
    for lead, text in () if value in (None, {}) else value_lines(value):
        line = lead + text
        lines.append(printable(line[:room]))
        room -= len(line) + 1
        if room <= 0:
            lines.append("… cut short; `korg show` has it all")
            break
    return "\n".join(lines)


def value_lines(value: Any, indent: str = "", label: str = "") -> Iterator[tuple[str, str]]:
    """Lays JSON out like YAML, so that text of many lines reads as it was written.

    Each line is its indent and label, which are printable, and its text, which may not be.
    """
    lead, inner = indent + one_line(label), indent + "  " * bool(label)
    heading = [(lead, "")] if label else []
    if isinstance(value, dict) and value:
        members = [(f"{key}:", item) for key, item in value.items()]
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        members = [("-", item) for item in value]
    elif isinstance(value, str) and "\n" in value.rstrip("\n"):
        yield from heading
        yield from ((f"{inner}│ ", line) for line in value.rstrip("\n").split("\n"))
        return
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield lead + " " * bool(label), text.rstrip("\n")
        return
    yield from heading
    for name, item in members:
        yield from value_lines(item, inner, name)

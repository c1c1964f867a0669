"""One entry of a report: a line that opens to its arguments, result and diffs."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from korg.board.details import pretty
from korg.errors import KorgError
from korg.history.project.projects import Project
from korg.history.read.comparing import changes_by
from korg.history.read.describe import describe, short_agent
from korg.history.read.entries import Entry
from korg.ledger.events import FILES_CHANGED, PROMPT
from korg.serve.report.contents import Contents
from korg.serve.report.diffs import diffs
from korg.serve.report.markup import Child, tag
from korg.text import count

# Fields that have a place of their own, or mean nothing to a reader.
_PLACED = frozenset(
    {"event_type", "timestamp", "source_agent", "tool_name", "agent", "tool", "args", "input"}
    | {"result", "success", "duration_ms", "started", "payload_refs", "before", "after", "changes"}
)


def headline(contents: Contents, entry: Entry) -> list[Child]:
    said = describe(entry)
    detail = "a private file" if contents.names_private_file(entry) else said.detail
    check = entry.result("check") if entry.tool == "check" else None
    changed = len(entry.changes())
    badges = tag(
        "span.badges",
        _badge("good" if check == "passed" else "bad", check if isinstance(check, str) else ""),
        _badge("bad" if entry.failed else "idle", said.trouble if said.trouble != check else ""),
        _badge("busy", count(changed, "file") if changed else ""),
        _badge("idle", "worktree" * entry.event.speculative),
        _badge("warn", "abandoned" * entry.abandoned),
    )
    return [tag("span.what", tag("b", said.action), " ", detail), badges]


def card(project: Project, contents: Contents, entry: Entry, *, detailed: bool) -> Element:
    nobody = "no agent" if entry.event.type == FILES_CHANGED else "korg"
    line = tag(
        "summary",
        tag("span.seq", str(entry.seq)),
        tag("span.agent.faint.cut", short_agent(entry.agent) if entry.agent else nobody),
        *headline(contents, entry),
    )
    details = (
        [*_fields(contents, entry), *_diffs(project, contents, entry)]
        if detailed
        else [tag("p.faint", "The report has no room for the details of this entry.")]
    )
    opened = entry.tool == PROMPT or (
        entry.changes() and entry.event.snapshot and not entry.event.speculative
    )
    body = tag("div.stack", tag("p.faint.small", *_circumstances(entry)), *details)
    state = {"open": ""} if opened and detailed else {}
    return tag("details.step", line, body, id=f"seq-{entry.seq}", **state)


def _badge(tone: str, text: str) -> Child:
    return tag(f"span.badge.{tone}", text) if text else None


def _circumstances(entry: Entry) -> Iterator[str]:
    yield entry.event.timestamp or ""
    duration = entry.event.body.get("duration_ms")
    if isinstance(duration, int) and duration:
        yield f" · took {duration / 1000:,.3f} s"
    if entry.parent:
        yield f" · caused by event {entry.parent}"


def _fields(contents: Contents, entry: Entry) -> Iterator[Element]:
    if contents.names_private_file(entry):
        yield tag("p.faint", "It names a private file, so its arguments and result are left out.")
        return
    body = entry.event.body
    others = {key: value for key, value in body.items() if key not in _PLACED}
    sections = {"Arguments": entry.args, "Result": body.get("result"), "Fields": others}
    for title, value in sections.items():
        if text := pretty(entry.read(value)):
            yield tag("h3", title)
            yield tag("pre.block", text)


def _diffs(project: Project, contents: Contents, entry: Entry) -> Iterator[Element]:
    try:
        changes = changes_by(project, entry.event)
        yield from diffs(project.store, [c for c in changes if c.path not in contents.private])
    except KorgError as error:
        yield tag("p.problem", f"The diff cannot be shown. {error.message}")

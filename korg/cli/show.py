"""`korg show`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich.text import Text

from korg.cli.context import reading
from korg.cli.options import AsJson
from korg.cli.output import emit_json, notice, out
from korg.cli.render.inference import conversation
from korg.cli.render.patches import changes_json, show_changes
from korg.cli.render.tree import entry_row
from korg.cli.render.words import show_facts
from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.history.read.comparing import changes_by
from korg.history.read.describe import describe
from korg.history.read.dropped import require_snapshot
from korg.history.read.entries import Entry, close_of, entry_of
from korg.history.read.states import snapshot_of, state_before
from korg.history.read.timeline import Timeline
from korg.history.restore.checkpoints import seq_named
from korg.ledger.canonical import Json
from korg.ledger.events import FILES_CHANGED, INFERENCE, Event
from korg.text import local_time, one_line, printable

# Fields that have a place of their own in the output.
_PLACED = frozenset(
    {"event_type", "timestamp", "source_agent", "tool_name", "agent", "tool", "args", "input"}
    | {"imported"}
    | {"result", "success", "duration_ms", "started", "shared_with", "redacted", "payload_refs"}
    | {"before", "after", "changes"}
)


def command(
    seq: Annotated[
        str, typer.Argument(metavar="SEQ", help="A number from `korg log`, or a checkpoint's name.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show one step: who did what and why, with its result and its diff."""
    with reading() as project:
        ledger = project.ledger
        named = ledger.event(seq_named(project, seq))
        event = close_of(ledger, named) or named
        entry = entry_of(project, event, abandoned=not Timeline(ledger).is_live(event.seq))
        if not as_json:
            _show(project, entry)
        found: list[Json] | None = None
        try:
            changes = changes_by(project, event)
            if as_json:
                found = changes_json(project.store, changes)
            else:
                show_changes(project.store, changes)
        except KorgError as error:
            notice(f"The diff cannot be shown. {_cause(project, event, error).message}")
        if as_json:
            emit_json(_as_json(entry) | {"changes": found})


def _cause(project: Project, event: Event, error: KorgError) -> KorgError:
    """Whatever of a diff is still stored is shown, so this is asked only once it has failed."""
    ledger = project.ledger
    try:
        if event.snapshot:
            require_snapshot(project, event.seq, snapshot_of(event))
            require_snapshot(project, *state_before(ledger, event.branch or ledger.id, event))
    except Refusal as reason:
        return reason
    except KorgError:
        pass
    return error


def _as_json(entry: Entry) -> Json:
    return {
        "seq": entry.seq,
        "description": str(describe(entry)),
        "agent": entry.agent,
        "tool": entry.tool,
        "session": entry.event.session,
        "cause": entry.parent,
        "abandoned": entry.abandoned,
        "args": entry.read(entry.args),
        "result": entry.read(entry.event.body.get("result")),
        "redacted": _redacted(entry),
        "event": entry.event.envelope,
        "start": entry.start.envelope if entry.start else None,
    }


def _show(project: Project, entry: Entry) -> None:
    body = entry.event.body
    out.print(entry_row(Text.assemble((f"{entry.seq} ", "bold cyan")), entry))
    show_facts(_facts(project, entry))
    others = {key: value for key, value in body.items() if key not in _PLACED}
    args, result = entry.read(entry.args), entry.read(body.get("result"))
    sections = {"args": args, "result": result}
    if entry.tool == INFERENCE and isinstance(args, dict) and isinstance(result, dict):
        sections = conversation(args, result)
    for title, value in (sections | {"fields": entry.read(others)}).items():
        if value not in (None, {}):
            out.print()
            out.print(title, style="bold")
            for line in _lines(value, "  "):
                out.print(line)


def _facts(project: Project, entry: Entry) -> Iterator[tuple[str, str | Text]]:
    event = entry.event
    nobody = "no agent" if event.type == FILES_CHANGED else "korg"
    yield "who", one_line(f"{entry.agent or nobody}, in session {event.session}")
    duration = event.body.get("duration_ms")
    took = f", took {duration / 1000:,.3f} s" if isinstance(duration, int) and duration else ""
    yield "when", local_time(event.timestamp, "%a %d %b %Y %H:%M:%S %Z") + took
    if entry.parent:
        cause = describe(entry_of(project, project.ledger.event(entry.parent)))
        yield "cause", Text.assemble((f"{entry.parent} ", "cyan"), one_line(str(cause), 60))
    if entry.start:
        yield "started", f"at event {entry.start.seq}"
    if event.imported:
        yield "imported", one_line(f"from {event.imported}, with no snapshot")
    if event.speculative:
        yield "where", "in a worktree, not in your folder"
    if shared := entry.read(event.body.get("shared_with")):
        yield "shared", one_line(f"steps {shared} ran at the same time and may have made changes")
    if redacted := _redacted(entry):
        yield "redacted", Text(one_line(", ".join(redacted)), "yellow")
    yield "hash", event.hash


def _redacted(entry: Entry) -> list[str]:
    fields = entry.read(entry.event.body.get("redacted", []))
    return fields if isinstance(fields, list) else [fields]


def _lines(value: Any, indent: str, label: str = "") -> Iterator[Text]:
    """Like YAML, so that text of many lines reads as it was written."""
    lead = Text.assemble(indent, (one_line(label), "dim"), " " * bool(label))
    if isinstance(value, dict) and value:
        members = [(f"{key}:", item) for key, item in value.items()]
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        members = [("-", item) for item in value]
    elif isinstance(value, str) and "\n" in value.rstrip("\n"):
        yield lead
        for line in printable(value).rstrip("\n").split("\n"):
            yield Text.assemble((f"{indent}  │ ", "dim"), line)
        return
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield lead.append(printable(text.rstrip("\n")))
        return
    if label:
        yield lead
    for name, item in members:
        yield from _lines(item, indent + "  " * bool(label), name)

"""`korg show`."""

from collections.abc import Iterator

from rich.cells import cell_len

from korg.cli.context import reading
from korg.cli.options import AsJson, argument
from korg.cli.output import emit_json, notice, out
from korg.cli.render.patches import changes_json, show_changes
from korg.cli.render.tree import entry_row
from korg.cli.render.words import korg_command, show_facts, signed
from korg.cli.styled import Text
from korg.errors import KorgError, Refusal
from korg.history.events import AnyEvent, FilesChanged
from korg.history.project import Project
from korg.history.read import (
    Details,
    Entry,
    Places,
    Timeline,
    changes_by,
    close_of,
    describe,
    details_of,
    entry_of,
    require_snapshot,
    snapshot_of,
    state_before,
    undone_steps,
    value_lines,
)
from korg.history.restore import seq_named
from korg.history.sessions import PromptSummary, counts_in_words, summary_at
from korg.ledger.canonical import Json
from korg.ledger.confinement import labelled
from korg.ledger.events import INFERENCE, PROMPT, Event
from korg.text import local_time, one_line, printable, some

_AMONG_THE_FACTS = ("imported", "shared_with")


def command(
    seq: str = argument("SEQ", "A number from `korg log`, or a checkpoint's name.", required=True),
    as_json: AsJson = False,
) -> None:
    """Show a prompt with its answer and whole diff, or a step with its result and diff."""
    with reading() as project:
        ledger = project.ledger
        named = ledger.event(seq_named(project, seq))
        event = close_of(ledger, named) or named
        entry = entry_of(project, event, abandoned=not Timeline(ledger).is_live(event.seq))
        if event.tool == PROMPT and (summary := summary_at(project, event.seq)):
            _show_prompt(project, entry, summary, as_json)
            return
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
            notice(f"The diff cannot be shown. {_why_missing(project, event, error).message}")
        if as_json:
            emit_json(_as_json(entry) | Places(project).of(event).fields() | {"changes": found})


def _show_prompt(project: Project, entry: Entry, summary: PromptSummary, as_json: bool) -> None:
    changes = [change for file in summary.files for change in file.changes]
    unshown = [file for file in summary.files if file.private]
    if as_json:
        found = {
            "changes": changes_json(project.store, changes),
            "private": [{"path": file.path, "status": file.status} for file in unshown],
            "answer": summary.answer,
            "prompt": summary,
        }
        emit_json(_as_json(entry) | Places(project).of(entry.event).fields() | found)
        return
    details = details_of(entry)
    state = ["undone"] * summary.undone + ["partly undone"] * summary.partly_undone
    out.print(entry_row(Text.assemble((f"{entry.seq} ", "bold cyan")), entry, notes=state))
    show_facts(_facts(project, entry, details, summary))
    args = details.args if isinstance(details.args, dict) else {}
    # The first line has a short prompt whole.
    is_short = summary.text.isprintable() and cell_len(summary.text) < out.width // 2
    _show_sections(
        {
            "prompt": None if is_short else summary.text,
            "args": {key: value for key, value in args.items() if key != "prompt"},
            "answer": summary.answer,
            "outcome": summary.outcome,
        }
    )
    show_changes(project.store, changes)
    for file in unshown:
        out.print()
        out.show(signed(file.status, file.path), ("  its contents are not shown", "dim"))
    if summary.undoable:
        out.print()
        out.show(("Undo: ", "dim"), (korg_command(f"undo {summary.seq}"), "bold"))


def _why_missing(project: Project, event: Event, error: KorgError) -> KorgError:
    """Says that the diff's snapshot was dropped or forgotten, if so, in place of `error`."""
    ledger = project.ledger
    try:
        if event.has_snapshot:
            require_snapshot(project, event.seq, snapshot_of(event))
            require_snapshot(project, *state_before(ledger, event.branch or ledger.id, event))
    except Refusal as reason:
        return reason
    except KorgError:
        pass
    return error


def _as_json(entry: Entry) -> Json:
    details = details_of(entry)
    return {
        "seq": entry.seq,
        "description": str(describe(entry)),
        "agent": entry.agent,
        "tool": entry.tool,
        "session": entry.event.session,
        "cause": entry.parent,
        "abandoned": entry.abandoned,
        "lost": entry.lost,
        "private": [{"path": each.path, "status": each.status} for each in entry.private_changes],
        "args": details.args,
        "result": details.result,
        "named_changes": [change.fields() for change in entry.named_changes],
        "redacted": details.redacted,
        "event": entry.event.shown,
        "start": entry.start.shown if entry.start else None,
    }


def _show(project: Project, entry: Entry) -> None:
    details = details_of(entry)
    out.print(entry_row(Text.assemble((f"{entry.seq} ", "bold cyan")), entry))
    show_facts(_facts(project, entry, details))
    args, result = details.args, details.result
    sections = {"args": args, "result": result}
    if entry.tool == INFERENCE and isinstance(args, dict) and isinstance(result, dict):
        sections = _conversation(args, result)
    others = {key: value for key, value in details.fields.items() if key not in _AMONG_THE_FACTS}
    _show_sections(sections | {"fields": others})


def _show_sections(sections: Json) -> None:
    for title, value in sections.items():
        if value not in (None, {}):
            out.print()
            out.print(title, style="bold")
            for lead, text in value_lines(value, "  "):
                out.show((lead, "dim"), printable(text))


def _facts(
    project: Project, entry: Entry, details: Details, summary: PromptSummary | None = None
) -> Iterator[tuple[str, str | Text]]:
    event = entry.event
    nobody = "no agent" if event.type == FilesChanged.TYPE else "korg"
    yield "who", one_line(f"{entry.agent or nobody}, in session {event.session}")
    took = f", took {details.duration_ms / 1000:,.3f} s" if details.duration_ms else ""
    yield "when", local_time(event.timestamp, "%a %d %b %Y %H:%M:%S %Z") + took
    if summary:
        counts = counts_in_words(summary.steps, summary.model_calls, summary.tokens)
        yield (
            "work",
            ", ".join(filter(None, (*counts, summary.time_in_words(), summary.cost.in_words()))),
        )
        for check in summary.checks:
            told = one_line(f"{check.result}: {check.command or 'the tests'}", 100)
            yield "check", Text.assemble((f"{check.seq} ", "cyan"), told)
        yield from labelled(summary.sandboxes)
    elif by := undone_steps(project.ledger, entry.seq).get(entry.seq):
        yield "undone", Text(f"by event {by}", "yellow")
    if entry.parent:
        cause = describe(entry_of(project, project.ledger.event(entry.parent)))
        yield "cause", Text.assemble((f"{entry.parent} ", "cyan"), one_line(str(cause), 60))
    if entry.start:
        yield "started", f"at event {entry.start.seq}"
    if event.imported:
        yield "imported", one_line(f"from {event.imported}, with no snapshot")
    if event.speculative:
        yield "where", "in a worktree, not in your folder"
    elif any(place := Places(project).of(event)):
        yield "where", place.in_words(place.worktree)
    if shared := entry.body.read_as(AnyEvent).shared_with:
        yield "shared", one_line(f"steps {shared} ran at the same time and may have made changes")
    for change in entry.named_changes:
        where = "outside the project" if change.path.startswith("/") else "private file"
        note = f"cannot be undone: {change.unstored}" if change.unstored else "no diff is shown"
        yield one_line(change.status), Text(one_line(f"{change.path} ({where}; {note})"), "yellow")
    if entry.lost:
        lost = [f"{path} ({reason})" for path, reason in entry.lost.items()]
        yield "lost", Text(f"{some(lost, 20)}; never stored, so no undo brings it back", "red")
    if private := [f"{change.path} ({change.status})" for change in entry.private_changes]:
        yield "private", some(private, 20)
    if details.redacted:
        yield "redacted", Text(one_line(", ".join(details.redacted)), "yellow")
    yield "hash", event.hash


def _conversation(args: Json, result: Json) -> dict[str, Json]:
    """The sections of a model call. It holds only the messages that no earlier request held."""
    messages = args.get("messages")
    if not (isinstance(messages, dict) and all(number.isdecimal() for number in messages)):
        return {"args": args, "result": result}
    request = {key: value for key, value in args.items() if key not in ("messages", "request")}
    if isinstance(tools := request.get("tools"), list):
        names = (tool.get("name") if isinstance(tool, dict) else tool for tool in tools)
        request["tools"] = ", ".join(map(str, names)) or "none"
    sent = dict(_message(number, messages[number]) for number in sorted(messages, key=int))
    hidden = ("message", "reasoning_state")
    reply = {key: value for key, value in result.items() if value and key not in hidden}
    return {"request": request, "new messages": sent, "reply": reply}


def _message(number: str, message: object) -> tuple[str, object]:
    if not isinstance(message, dict):
        return number, message
    rest = {key: value for key, value in message.items() if key != "role"}
    content = next(iter(rest.values())) if len(rest) == 1 else rest
    return f"{number} {message.get('role')}", content

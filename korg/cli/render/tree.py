"""The log: a tree on a terminal, and a plain line for each entry in a pipe."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from korg.cli.output import out
from korg.cli.render.words import changed_paths
from korg.cli.styled import Text
from korg.history.events import (
    AnyEvent,
    FilesChanged,
    Gap,
    LedgerRewind,
    NamedChange,
    WorkerFinished,
)
from korg.history.read import Entry, Places, describe, loss_mark, short_agent
from korg.ledger.events import INFERENCE, NO_SESSION, PROMPT, SESSION_COMPLETE
from korg.text import local_time, one_line, some
from korg.workspace.trees import Change

_ACTION_STYLES = {
    PROMPT: "bold magenta",
    INFERENCE: "blue",
    SESSION_COMPLETE: "bold",
    LedgerRewind.TYPE: "bold yellow",
    FilesChanged.TYPE: "italic",
    Gap.TYPE: "bold red",
    WorkerFinished.TYPE: "dim",
}
_PATHS_IN_A_PIPE = 200


class Row(NamedTuple):
    # The tree's lines that lead to it.
    lines: str
    entry: Entry
    # What it hangs under, or follows. It is None for a row at the left edge.
    above: Entry | None
    marks: Sequence[str] = ()


def show_tree(rows: list[Row], places: Places | None = None) -> None:
    digits = max((len(str(row.entry.seq)) for row in rows), default=0)
    day = session = place = ""
    for lines, entry, above, marks in rows:
        event = entry.event
        heading = []
        if (today := local_time(event.timestamp, "%a %d %b %Y")) and today != day:
            heading.append(day := today)
        # A session of one step has no use for a heading.
        if event.session != session and (entry.parent or entry.tool == PROMPT):
            session = event.session
            if session != NO_SESSION:
                heading.append(f"session {one_line(session, 50)}")
        if places and (here := str(places.of(event))) and (heading or here != place):
            heading.append(place := here)
        if heading:
            out.print(f"{'':{digits}} ── {' · '.join(heading)}", style="dim")
        lead = Text.assemble(
            (f"{entry.seq:>{digits}} ", "cyan"),
            (f"{local_time(event.timestamp, '%H:%M ')} {lines}", "dim"),
        )
        out.print(entry_row(lead, entry, above, notes=marks))


def entry_row(
    lead: Text,
    entry: Entry,
    above: Entry | None = None,
    changes: list[Change] | None = None,
    notes: Sequence[str] = (),
) -> Text:
    """One line that fits the terminal: the detail gives way, the marks never do.

    `changes` are shown in place of the entry's own, and `notes` after its own marks.
    """
    told = describe(entry)
    row = lead.copy()
    if _names_agent(entry, above):
        row.append(f"{short_agent(str(entry.agent))}: ", "dim")
    row.append(told.action, _ACTION_STYLES.get(entry.tool or entry.event.type, "bold"))
    marks = [Text(mark, "dim") for mark in _marks(entry)] + [Text(n, "yellow") for n in notes]
    if told.trouble:
        marks.insert(0, Text(f"✗ {told.trouble}", "red") if entry.failed else Text(told.trouble))
    if lost := loss_mark(entry, 2):
        marks.insert(bool(told.trouble), Text(f"! {lost}", "bold red"))
    if listed := entry.all_changes if changes is None else changes:
        paths = _changed_paths(listed, out.width // 3)
        # No diff shows that a private file is gone, so a count must not stand for its name.
        gone = [each.path for each in entry.private_changes if each.status == "deleted"]
        if gone and paths.plain[0].isdigit():
            paths.append(f", deleted {some(gone, 2)}", "red")
        marks.insert(bool(told.trouble), paths)
    tail = Text("").join(Text("  ") + mark for mark in marks)
    if told.detail:
        detail = Text(f" {told.detail}")
        detail.truncate(max(out.width - row.cell_len - tail.cell_len, 2))
        row.append(detail)
    row.append(tail)
    if entry.abandoned:
        row.stylize("dim")
    return row


def show_lines(entries: Iterable[Entry], places: Places | None = None) -> None:
    """Tab-separated: seq, time, session, agent, cause, description, changes, marks."""
    for entry in entries:
        place = str(places.of(entry.event)) if places else ""
        fields = (
            entry.seq,
            entry.event.timestamp,
            entry.event.session,
            entry.agent,
            entry.parent,
            describe(entry),
            _changed_paths(entry.all_changes, _PATHS_IN_A_PIPE).plain,
            ", ".join(filter(None, (*_marks(entry), loss_mark(entry, 20), place))),
        )
        print("\t".join(one_line(str(field or "-")) for field in fields))


def _names_agent(entry: Entry, above: Entry | None) -> bool:
    """korg and the user go without saying, and so does an agent that has not changed."""
    if entry.agent is None or entry.agent.startswith(("korg:", "human:")):
        return False
    return above is None or short_agent(entry.agent) != _actor(above)


def _actor(entry: Entry) -> str | None:
    return short_agent(entry.agent) if entry.agent else entry.event.tag("persona")


def _changed_paths(changes: Iterable[Change | NamedChange], width: int) -> Text:
    return changed_paths(((change.status, change.path) for change in changes), width)


def _marks(entry: Entry) -> list[str]:
    event = entry.event
    marks = {
        "worktree": event.speculative and entry.changed_files,
        "shared": entry.body.read_as(AnyEvent).shared_with,
        "outside the project": any(change.path.startswith("/") for change in entry.named_changes),
        "abandoned": entry.abandoned,
        "no snapshot": event.imported and event.tool == PROMPT,
    }
    return [mark for mark, applies in marks.items() if applies]

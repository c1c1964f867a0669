"""Gathers the entries of a report, up to the event that was the last when it began."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from korg.errors import KorgError
from korg.history.project import Project
from korg.history.proof import verify_project
from korg.history.read import Entry, PrivateFiles, Timeline, close_of, entry_of
from korg.ledger.events import Event
from korg.ledger.verify import Verdict

MAX_ENTRIES = 5000


@dataclass(frozen=True)
class ReportContents:
    session: str | None
    tip: Event
    verdict: Verdict
    entries: list[Entry]
    # The number of earlier entries that did not fit.
    left_out: int
    private: PrivateFiles

    def names_private_file(self, entry: Entry) -> bool:
        """Agents spell a path in many ways, so the file's name is enough."""
        paths = (entry.call.tool_args.path, entry.call.tool_args.file_path) if entry.call else ()
        names = {PurePosixPath(path).name for path in paths if path}
        return bool(names) and any(path.rpartition("/")[2] in names for path in self.private.paths)


def gather(project: Project, session: str | None) -> ReportContents:
    ledger = project.ledger
    with ledger.lock.held():
        tip, timeline = ledger.last(), Timeline(ledger)
    if tip is None:
        raise KorgError("No event of the ledger can be read.", "Run `korg verify`.")
    latest: deque[Event] = deque(maxlen=MAX_ENTRIES)
    total = 0
    for event in ledger.find(through=tip.seq):
        if session in (None, event.session):
            close = close_of(ledger, event)
            if close is None or close.seq > tip.seq:
                latest.append(event)
                total += 1
    entries = [_entry(project, timeline, event) for event in latest]
    return ReportContents(
        session, tip, verify_project(project), entries, total - len(entries), PrivateFiles(project)
    )


def _entry(project: Project, timeline: Timeline, event: Event) -> Entry:
    entry = entry_of(project, event, abandoned=not timeline.is_live(event.seq))
    # A start is listed only if it was open at the tip, so any close has come since.
    return replace(entry, unclosed="running") if entry.unclosed == "rewound" else entry

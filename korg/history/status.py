"""Where a project stands. Every question goes to the index, so a long ledger costs no more."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from korg.history.entries import Entry, entry_of
from korg.history.presence import is_running
from korg.history.projects import Project
from korg.history.runs import LAND
from korg.history.states import snapshot_of
from korg.history.timeline import Timeline
from korg.ledger.events import GAP, PROMPT, SESSION_COMPLETE
from korg.workspace.meta import private_paths, read_meta


@dataclass(frozen=True)
class Run:
    """A session that began with a prompt. The fields after `state` come from its last event."""

    session: str
    seq: int
    prompt: str
    state: Literal["running", "interrupted", "finished", "rewound"]
    summary: str | None
    landed: bool
    check: str | None
    paths: list[str]
    candidate: int | None


@dataclass(frozen=True)
class Coverage:
    """How the latest snapshot treated the paths that git would not track."""

    private: list[str]
    ignored: list[str]
    # Each path with the reason.
    skipped: dict[str, str]


def last_run(project: Project) -> Run | None:
    ledger = project.ledger
    latest = ledger.last(tool=PROMPT)
    if latest is None:
        return None
    prompt = next(ledger.find(tool=PROMPT, session=latest.session))
    ends = ledger.find(tool=SESSION_COMPLETE, newest_first=True)
    later = takewhile(lambda event: event.seq > latest.seq, ends)
    end = next((event for event in later if event.session == prompt.session), None)
    state: Literal["running", "interrupted", "finished", "rewound"]
    if is_running(project, prompt.session) and end is None:
        state = "running"
    elif not Timeline(ledger).is_live((end or prompt).seq):
        state = "rewound"
    else:
        state = "finished" if end else "interrupted"
    result = Entry(end or prompt, ledger=ledger).result
    paths, candidate = result("paths"), result("candidate")
    landings = Timeline(ledger).find(tool=LAND, after=prompt.seq)
    applied = any(landing.args.get("candidate") == candidate for landing in landings)
    return Run(
        prompt.session,
        prompt.seq,
        str(Entry(prompt, ledger=ledger).arg("prompt")),
        state,
        result("summary"),
        bool(result("landed")) or applied,
        result("check"),
        paths if isinstance(paths, list) else [],
        candidate,
    )


def gaps_and_running(project: Project) -> tuple[list[int], list[int]]:
    """The seqs of what korg could not capture, and of the steps that are running now."""
    unclosed = [entry_of(project, start) for start in project.ledger.open_steps()]
    gaps = [event.seq for event in project.ledger.find(type=GAP)]
    gaps += [entry.seq for entry in unclosed if entry.is_gap]
    return sorted(gaps), [entry.seq for entry in unclosed if entry.unclosed == "running"]


def coverage(project: Project) -> Coverage:
    ledger = project.ledger
    holder = ledger.last(snapshot_of=ledger.id) if ledger.last() else None
    if holder is None:
        return Coverage([], [], {})
    snapshot = snapshot_of(holder)
    meta, private = read_meta(project.store, snapshot), private_paths(project.store, snapshot)
    return Coverage(private, sorted(meta.ignored.difference(private)), dict(meta.skipped))

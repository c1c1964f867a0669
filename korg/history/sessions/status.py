"""Where a project stands. Every question goes to the index, so a long ledger costs no more."""

import time
from dataclasses import dataclass
from typing import Literal

from korg.history.project.presence import is_running, step_is_running
from korg.history.project.projects import Project
from korg.history.read.states import snapshot_of
from korg.history.read.timeline import Timeline
from korg.history.runs import LAND, RUN_STARTED
from korg.history.sessions.campaigns import run_view
from korg.ledger.events import GAP
from korg.workspace.trees.meta import private_paths, read_meta

# A step that belongs to no process has lapsed by then.
_LONGEST_LAPSE_SECONDS = 3600


@dataclass(frozen=True)
class Run:
    """A session that began with a prompt, and how it stands."""

    session: str
    seq: int
    prompt: str
    state: Literal["running", "interrupted", "finished", "rewound"]
    summary: str | None
    # Why it stopped, as a word and as a sentence.
    stop: str | None
    stop_detail: str
    resumable: bool
    landed: bool
    check: str | None
    paths: list[str]
    # The best one so far.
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
    started = ledger.last(type=RUN_STARTED)
    if started is None:
        return None
    view, timeline = run_view(project, started.session), Timeline(ledger)
    report = view.report or {}
    state: Literal["running", "interrupted", "finished", "rewound"]
    if view.status in ("running", "waiting"):
        state = "running"
    elif not timeline.is_live(view.last_seq):
        state = "rewound"
    else:
        state = "finished" if view.status in ("succeeded", "failed") else "interrupted"
    landings = timeline.find(tool=LAND, after=view.seq)
    applied = any(landing.args.get("candidate") == view.best for landing in landings)
    best = next((each for each in view.candidates if each["seq"] == view.best), {})
    concluded = state == "finished" and report["stop"] != "broken"
    killed = view.status == "interrupted" and view.report is None
    return Run(
        view.session,
        view.seq,
        view.task,
        state,
        "Its process ended before it did." if killed else report.get("summary"),
        "interrupted" if killed else report.get("stop"),
        report.get("stop_detail", ""),
        report.get("resumable", killed and view.kind == "campaign"),
        bool(report.get("landed")) or applied,
        report["check"] if concluded else best.get("check"),
        report.get("paths", []),
        view.best,
    )


def gaps_and_running(project: Project) -> tuple[list[int], list[int]]:
    """The seqs of what korg could not capture, and of the steps that are running now."""
    ledger, running = project.ledger, []
    # No step can close meanwhile, and so look like a gap.
    with ledger.lock.held():
        unclosed, recent = ledger.sessions_of_open_steps(), True
        alive = {session for session in set(unclosed.values()) if is_running(project, session)}
        # Gaps pile up over the years, so only a step that may be running is read.
        for seq, session in reversed(unclosed.items()):
            if recent or session in alive:
                start = ledger.event(seq)
                age = time.time() - start.metadata["emitted_at"]["physical"] / 1000
                recent = age < _LONGEST_LAPSE_SECONDS
                if step_is_running(project, start):
                    running.append(seq)
        return sorted({*ledger.seqs_of_type(GAP), *unclosed} - {*running}), running[::-1]


def coverage(project: Project) -> Coverage:
    ledger = project.ledger
    holder = ledger.last(snapshot_of=ledger.id) if ledger.last() else None
    if holder is None:
        return Coverage([], [], {})
    snapshot = snapshot_of(holder)
    meta, private = read_meta(project.store, snapshot), private_paths(project.store, snapshot)
    # Only the first few are shown, and those near the top say the most.
    ignored = sorted(meta.ignored.difference(private), key=lambda p: (p.rstrip("/").count("/"), p))
    return Coverage(private, ignored, dict(meta.skipped))

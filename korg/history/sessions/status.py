"""Where a project stands. The index answers, so a long ledger takes no longer than a short one."""

import time
from typing import Literal

from msgspec import Struct

from korg.history.events import EXEC, LAND, AgentToolCall, Gap, LandArgs, RunStarted, SessionResult
from korg.history.project import Project, is_running, step_is_running
from korg.history.read import Timeline, recorded_snapshot
from korg.history.sessions.folds import summarise_sessions
from korg.history.sessions.reading import SessionSummary, read_outline
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import PROMPT, Event
from korg.workspace.trees import private_paths, read_meta

RunStanding = Literal["running", "interrupted", "finished", "rewound"]

# A step that belongs to no process has lapsed by then.
_LONGEST_LAPSE_SECONDS = 3600


class LastRun(Struct, frozen=True):
    """The latest of korg's own runs. These are keys of `korg status --json`."""

    session: str
    seq: int
    prompt: str
    state: RunStanding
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


class Coverage(Struct, frozen=True):
    """How the latest snapshot treated the paths that git would not track."""

    private: list[str]
    ignored: list[str]
    # Each path with the reason.
    skipped: dict[str, str]
    # Those of `ignored` that a tool rebuilds.
    rebuildable: list[str]

    def reasons(self) -> list[str]:
        return [f"{path} ({reason})" for path, reason in sorted(self.skipped.items())]


def last_run(project: Project) -> LastRun | None:
    started = _last_here(project, type=RunStarted.TYPE)
    if started is None:
        return None
    session, timeline = read_outline(project, started.session), Timeline(project.ledger)
    run, prompt = session.run, session.latest_prompt
    assert run
    seq, report = prompt.seq if prompt else 0, session.report or SessionResult()
    ended = session.status in ("succeeded", "failed", "rejected")
    state: RunStanding = "finished" if ended else "interrupted"
    if session.under_way:
        state = "running"
    elif not timeline.is_live(session.last_seq):
        state = "rewound"
    landings = (AgentToolCall.of(each, None) for each in timeline.find(tool=LAND, after=seq))
    applied = run.best and any(each.args_as(LandArgs).candidate == run.best for each in landings)
    concluded = state == "finished" and report.stop != "broken"
    killed = not (session.alive or session.end)
    return LastRun(
        session.session,
        seq,
        prompt.text if prompt else "",
        state,
        "Its process ended before it did." if killed else report.summary,
        "interrupted" if killed else report.stop,
        report.stop_detail or "",
        session.resumable,
        bool(report.landed or applied),
        report.check if concluded else run.best_candidate.check if run.best_candidate else None,
        report.paths or [],
        run.best,
    )


def last_session(project: Project, *, priced: bool = True) -> SessionSummary | None:
    """The session of the folder's latest prompt or command."""
    found = filter(None, (_last_here(project, tool=tool) for tool in (PROMPT, EXEC)))
    latest = max(found, key=lambda event: event.seq, default=None)
    if latest is None:
        return None
    return summarise_sessions(project, [latest.session], priced=priced)[0]


def _last_here(project: Project, **where: str) -> Event | None:
    ledger = project.ledger
    if not ledger.last():
        return None
    return ledger.last(through=MAX_SAFE_INTEGER, branch=ledger.folder_id, **where)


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
                age = time.time() - start.recorded_ms / 1000
                recent = age < _LONGEST_LAPSE_SECONDS
                if step_is_running(project, start):
                    running.append(seq)
        return sorted({*ledger.seqs_of_type(Gap.TYPE), *unclosed} - {*running}), running[::-1]


def coverage(project: Project) -> Coverage:
    if not (snapshot := recorded_snapshot(project.ledger)):
        return Coverage([], [], {}, [])
    meta, private = read_meta(project.store, snapshot), private_paths(project.store, snapshot)
    # A worktree inside the folder is protected as a folder of its own.
    worktrees = {f"{root}/".removeprefix(f"{project.root}/") for root in project.other_roots()}
    # Only the first few are shown, and those near the top say the most.
    ignored = sorted(meta.ignored.difference(private, worktrees), key=_depth)
    rebuildable = list(filter(meta.is_rebuildable, ignored))
    skipped = {
        path: why for path, why in meta.skipped.items() if f"{path.rstrip('/')}/" not in worktrees
    }
    return Coverage(sorted(private, key=_depth), ignored, skipped, rebuildable)


def _depth(path: str) -> tuple[int, str]:
    return path.rstrip("/").count("/"), path

"""Finds a project's prompts through the index, and folds only the events since each one."""

import heapq
from collections.abc import Callable, Iterator
from itertools import islice

from korg.history.events import EXEC, Actor
from korg.history.project import Project
from korg.history.read import Entry, Query, newest_entries
from korg.history.sessions.folds import Folds
from korg.history.sessions.prompt_steps import Standing
from korg.history.sessions.prompt_summary import PromptSummary, summarise_prompt
from korg.history.sessions.prompts import Prompt, opens_prompt
from korg.history.sessions.state import SessionState
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import PROMPT, Event


def list_prompts(
    project: Project, session: str | None = None, limit: int | None = None, *, brief: bool = False
) -> list[PromptSummary]:
    """The latest `limit` prompts or all, oldest first, with those that were undone or rewound."""
    return _summaries(project, latest_starts(project, session, limit), brief)


def summary_at(project: Project, seq: int) -> PromptSummary | None:
    """The summary of `prompt_at`."""
    start = _start_at(project, seq)
    return _summaries(project, [start])[0] if start else None


def latest_starts(project: Project, session: str | None, limit: int | None) -> list[Event]:
    """The first event of each of the latest `limit` prompts, oldest first."""
    # An import records old prompts late, so they are ordered by time.
    latest: list[tuple[str, int, Event]] = []
    for start in _starts(project, session):
        heapq.heappush(latest, (str(start.timestamp), start.seq, start))
        too_old = limit and len(latest) > limit and heapq.heappop(latest)[2] is start
        # Whatever was recorded before a prompt that korg saw also happened before it.
        if too_old and not start.imported:
            break
    return [start for _, _, start in sorted(latest)]


def newest_prompts(
    project: Project, session: str | None = None, through: int = MAX_SAFE_INTEGER
) -> Iterator[Prompt]:
    """The prompts that korg saw happen, newest first, read about as far as the caller goes."""
    seen = (start for start in _starts(project, session) if not start.imported)
    starts, size = (start for start in seen if start.seq <= through), 2
    while batch := list(islice(starts, size)):
        with Folds(project) as folds:
            prompts = _folded(batch, folds.session)
        yield from prompts
        size *= 4


def prompt_at(project: Project, seq: int) -> Prompt | None:
    """The prompt that `seq` names, if it names one. Either event of a `korg exec` does."""
    if not (start := _start_at(project, seq)):
        return None
    with Folds(project) as folds:
        return _folded([start], folds.session)[0]


def _start_at(project: Project, seq: int) -> Event | None:
    ledger = project.ledger
    event = ledger.event(seq)
    start = ledger.event(event.started) if event.started else event
    return start if opens_prompt(Entry(start, ledger=ledger)) else None


def _summaries(project: Project, starts: list[Event], brief: bool = False) -> list[PromptSummary]:
    standing = Standing(project.ledger, min((start.seq for start in starts), default=0))
    with Folds(project) as folds:
        prompts = _folded(starts, folds.session)
        return [summarise_prompt(project, prompt, standing, brief=brief) for prompt in prompts]


def _starts(project: Project, session: str | None = None) -> Iterator[Event]:
    """The first event of each prompt, newest first."""
    ledger = project.ledger
    if session:
        found = ledger.find(session=session, tool=PROMPT, newest_first=True)
    else:
        found = ledger.find(tool=PROMPT, newest_first=True)
    typed = (Entry(event) for event in found)
    commands = newest_entries(project, Query(session, Actor.EXEC, EXEC, abandoned=True))
    for entry in heapq.merge(typed, commands, key=lambda entry: -entry.seq):
        if opens_prompt(Entry(start := entry.start or entry.event, ledger=ledger)):
            yield start


def _folded(starts: list[Event], read: Callable[[str, int], SessionState]) -> list[Prompt]:
    """The prompts that begin at `starts`. A sub-agent may work on until its session's end."""
    states: dict[str, SessionState] = {}
    for start in sorted(starts, key=lambda start: start.seq):
        if start.session not in states:
            states[start.session] = read(start.session, start.seq)
    return [states[start.session].prompts[start.seq] for start in starts]

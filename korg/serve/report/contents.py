"""Gathers the prompts and entries of a report, up to the event that was the last when it began."""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property

from korg.errors import KorgError
from korg.history.events import AgentToolCall, InferenceArgs, SessionResult
from korg.history.project import Project
from korg.history.proof import verify_project
from korg.history.read import Entry, PrivateFiles, Timeline, close_of, entry_of
from korg.history.sessions import (
    Cost,
    Prompt,
    PromptSummary,
    SessionState,
    SessionSummary,
    Standing,
    catch_up,
    is_work_session,
    step_ends,
    summarise,
    summarise_prompt,
)
from korg.ledger.events import INFERENCE, SESSION_COMPLETE, Event
from korg.ledger.redaction import redact_text
from korg.ledger.secret_values import SecretValues
from korg.ledger.verify import Verdict
from korg.workspace.trees import Change

MAX_ENTRIES = 5000


@dataclass(frozen=True)
class PromptWork:
    """A prompt's summary, with what only the report adds to it."""

    summary: PromptSummary
    # The seq of each step's end.
    steps: list[int]
    models: list[str]
    # For a run: how it stands, the event that ended it, and the work that it did not land.
    status: str | None
    end: Event | None
    unlanded: Event | None


@dataclass
class ReportContents:
    project: Project
    session: str | None
    tip: Event
    verdict: Verdict
    entries: list[Entry]
    # The number of earlier entries that did not fit. Their prompts are still shown.
    left_out: int
    private: PrivateFiles
    standing: Standing
    prompts: list[PromptWork] = field(default_factory=list)
    # Agents' sessions and runs, each with its cost.
    sessions: dict[str, tuple[SessionSummary, Cost]] = field(default_factory=dict)
    # The seqs that ended a run whose plan or landing the user turned down.
    rejections: set[int] = field(default_factory=set)

    @cached_property
    def secrets(self) -> SecretValues:
        return self.project.secrets.values()

    def redacted(self, text: str) -> str:
        """Without private data, or the secrets known today, which may be more than at the time."""
        return str(self.private.quotes.masked(redact_text(text, self.secrets.unmistakable)))

    def may_show(self, change: Change) -> bool:
        """Whether the file never was private, and neither version is a copy of a private one."""
        sides = change.before, change.after
        return change.path not in self.private.paths and self.private.copies.isdisjoint(sides)


def gather(project: Project, session: str | None) -> ReportContents:
    ledger = project.ledger
    standing = Standing(ledger)
    with ledger.lock.held():
        tip, timeline = ledger.last(), standing.timeline
    if tip is None:
        raise KorgError("No event of the ledger can be read.", "Run `korg verify`.")
    latest: deque[Event] = deque(maxlen=MAX_ENTRIES)
    total, names = 0, dict[str, None]()
    for event in ledger.find(through=tip.seq):
        if session in (None, event.session):
            names[event.session] = None
            close = close_of(ledger, event)
            if close is None or close.seq > tip.seq:
                latest.append(event)
                total += 1
    entries = [_entry(project, timeline, event) for event in latest]
    verdict, left_out = verify_project(project), total - len(entries)
    contents = ReportContents(
        project, session, tip, verdict, entries, left_out, PrivateFiles(project), standing
    )
    for name in names:
        _add_session(contents, name)
    # An import records old prompts late, so they are ordered by time.
    contents.prompts.sort(key=lambda work: (str(work.summary.began), work.summary.seq))
    return contents


def _entry(project: Project, timeline: Timeline, event: Event) -> Entry:
    entry = entry_of(project, event, abandoned=not timeline.is_live(event.seq))
    # A start is listed only if it was open at the tip, so any close has come since.
    return replace(entry, unclosed="running") if entry.unclosed == "rewound" else entry


def _add_session(contents: ReportContents, name: str) -> None:
    project, state = contents.project, SessionState(name)
    models: dict[int, str | None] = {}
    # A session's status is that of its latest run, so each earlier one's is noted at its end.
    statuses: dict[int, str] = {}
    for entry in catch_up(project, state, contents.tip.seq):
        if entry.tool == INFERENCE and isinstance(entry.body, AgentToolCall):
            models[entry.seq] = entry.body.args_as(InferenceArgs).model
        elif entry.tool == SESSION_COMPLETE and state.run:
            statuses[state.run.prompt] = state.status
            if state.status == "rejected":
                contents.rejections.add(entry.seq)
    if state.run:
        statuses[state.run.prompt] = state.status
    if state.prompts or is_work_session(project, name):
        contents.sessions[name] = summarise(project, state), state.bill.cost(project.ledger)
    for prompt in state.prompts.values():
        used = dict.fromkeys(filter(None, map(models.get, prompt.bill.seqs)))
        contents.prompts.append(_work(contents, prompt, list(used), statuses.get(prompt.seq)))


def _work(
    contents: ReportContents, prompt: Prompt, models: list[str], status: str | None
) -> PromptWork:
    ledger = contents.project.ledger
    summary = summarise_prompt(contents.project, prompt, contents.standing)
    end = prompt.end if prompt.kind else None
    candidate = end.result_as(SessionResult).candidate if end and not summary.files else None
    unlanded = ledger.event(candidate) if candidate else None
    steps = step_ends(ledger, prompt)
    return PromptWork(summary, steps, models, status, end.event if end else None, unlanded)

"""Pairs the event that starts a step with the one that closes it. Logs list these entries."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from korg.errors import KorgError
from korg.history.events import (
    AgentToolCall,
    AnyEvent,
    Body,
    FilesChanged,
    Gap,
    NamedChange,
    RestoreStarted,
    StepStarted,
    body_of,
)
from korg.history.project import Project, step_is_running
from korg.history.read.states import snapshot_of
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.workspace.trees import Change

STARTS = (StepStarted.TYPE, RestoreStarted.TYPE)

# Why a start stands alone: its process lives, it died, or a rewind abandoned the close.
Unclosed = Literal["running", "gap", "rewound"]


@dataclass(frozen=True)
class Entry:
    """An event, with the start that it closes. Without a ledger, no blob can be read."""

    event: Event
    start: Event | None = None
    ledger: Ledger | None = None
    unclosed: Unclosed | None = None
    abandoned: bool = False
    # Without it, no private file can be named.
    project: Project | None = None

    @property
    def seq(self) -> int:
        return self.event.seq

    @property
    def parent(self) -> int | None:
        # By a call's end, a nearer cause may have been recorded than at its start.
        called = self.event.tool and self.start and self.start.type == StepStarted.TYPE
        return (self.event if called else self.start or self.event).parent

    @cached_property
    def body(self) -> Body:
        return body_of(self.event, self.ledger)

    @cached_property
    def call(self) -> AgentToolCall | StepStarted | None:
        """The call that this entry is about. For a step that never ended, that is its start."""
        body = self.body if self.event.tool or not self.start else body_of(self.start, self.ledger)
        return body if isinstance(body, AgentToolCall | StepStarted) else None

    @property
    def agent(self) -> str | None:
        return self.event.agent or (self.call and self.call.agent) or None

    @property
    def tool(self) -> str | None:
        return self.event.tool or (self.call and self.call.tool) or None

    @cached_property
    def changed_files(self) -> list[Change]:
        """The tracked files that it changed."""
        return self.body.read_as(AnyEvent).changes or []

    @cached_property
    def named_changes(self) -> list[NamedChange]:
        """The untracked paths that it changed and that a file tool named. They have no diff."""
        return self.body.read_as(AnyEvent).named_changes or []

    @property
    def all_changes(self) -> list[Change | NamedChange]:
        """Every kind, each path once, with the paths outside the project first."""
        named = {change.path for change in self.named_changes}
        listed: list[Change | NamedChange] = [*self.changed_files, *self.named_changes]
        listed += [change for change in self.private_changes if change.path not in named]
        return sorted(listed, key=lambda change: not change.path.startswith("/"))

    @property
    def private_changes(self) -> list[Change]:
        """The private files that it changed. No event names them, and only local views may."""
        return self.private_changes_if_readable or []

    @cached_property
    def private_changes_if_readable(self) -> list[Change] | None:
        event, project, after = self.event, self.project, self.body.read_as(AnyEvent).after
        if not (project and after and (event.started or event.type == FilesChanged.TYPE)):
            return []
        # gc may have dropped a snapshot, and the first one has none before it.
        with suppress(KorgError):
            branch = event.branch or project.ledger.id
            earlier = self.start or project.ledger.last(snapshot_of=branch, through=self.seq - 1)
            if earlier and (before := snapshot_of(earlier)).private != after.private:
                from korg.workspace.trees import private_changes

                return private_changes(project.store, before, after)
            return []
        return None

    @property
    def lost(self) -> dict[str, str]:
        """What it deleted or changed that cannot come back, each with why no snapshot held it."""
        named = {
            c.path: c.unstored for c in self.named_changes if c.unstored and c.status != "added"
        }
        return named | {loss.path: loss.reason for loss in self.body.read_as(AnyEvent).lost or ()}

    @property
    def lost_git(self) -> list[str]:
        """Each `.git` that it deleted, gutted or replaced."""
        body = self.body.read_as(AnyEvent)
        return [*(body.git_deleted or ()), *(body.git_replaced or ())]

    @property
    def is_gap(self) -> bool:
        return self.event.type == Gap.TYPE or self.unclosed == "gap"

    @property
    def no_snapshot(self) -> bool:
        """It was recorded in a pause, so an empty `changes` does not mean that nothing changed."""
        return self.body.read_as(AnyEvent).no_snapshot is not None

    @property
    def failed(self) -> bool:
        return self.is_gap or not self.event.success


def entry_of(project: Project, event: Event, *, abandoned: bool = False) -> Entry:
    """The entry for `event`. Given a start, it is an unclosed entry that says why it is so."""
    ledger = project.ledger
    if event.type not in STARTS:
        start = ledger.event(event.started) if event.started else None
        return Entry(event, start, ledger, abandoned=abandoned, project=project)
    # Asked first: a step that closes between the two questions must not look like a gap.
    running = step_is_running(project, event)
    unclosed: Unclosed = "rewound" if close_of(ledger, event) else "running" if running else "gap"
    return Entry(event, None, ledger, unclosed, abandoned)


def close_of(ledger: Ledger, event: Event) -> Event | None:
    """The event that closes `event`, if that is a start."""
    if event.type not in STARTS:
        return None
    return ledger.last(started=resumed_by(event) or event.seq)


def resumed_by(start: Event) -> int | None:
    """The seq of the interrupted restore that `start` finishes or takes back, if it does."""
    body = body_of(start) if start.type == RestoreStarted.TYPE else None
    return body.resumes if isinstance(body, RestoreStarted) else None


def parts_elsewhere(ledger: Ledger, step: Event) -> list[Event]:
    """The steps that hold what the closed `step` did to other worktrees."""
    if step.speculative or not step.started:
        return []
    during = ledger.find(
        type=StepStarted.TYPE, session=step.session, after=step.started, through=step.seq
    )
    starts = (e for e in during if e.parent == step.started and ledger.folder_of(e) != step.branch)
    return [close_of(ledger, start) or start for start in starts]

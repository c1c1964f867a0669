"""Prompts, and the rule that says which prompt a step belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

from msgspec import Struct

from korg.history.events import EXEC, Actor, AgentToolCall, PromptArgs, StepStarted
from korg.history.read import Entry, Timeline
from korg.history.sessions.cost import Bill
from korg.history.sessions.counts import Counts
from korg.ledger.confinement import Confinement
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.workspace.trees import Change

# These name a sub-agent `PARENT/ID`. Other callers choose their own names, which may hold a slash.
_DOORS_WITH_SUB_AGENTS = (Actor.HOOK, Actor.PROXY, Actor.IMPORT)
# Through the others, an outside agent may record the user's prompt under its own name.
_DOORS_THAT_NAME_THE_USER = (Actor.CLI, Actor.HOOK, Actor.PROXY)


class Check(Struct, frozen=True):
    """A run of tests, as a certificate counts it."""

    seq: int
    command: str | None
    # `passed`, `failed`, `unconfirmed`, `no tests ran` or `unavailable`.
    result: str


class StepEffect(Struct, frozen=True):
    """What one step did."""

    # Its end, or its start if it has none.
    seq: int
    # The branch id of the folder that it ran in.
    folder: str | None
    changes: list[Change] = []
    # The status of each path whose contents no view shows: private, outside the project, or lost.
    unshown: dict[str, str] = {}
    # It never ended or has no snapshot, so it may have changed anything.
    unknown: bool = False
    check: Check | None = None
    running: bool = False

    @property
    def changed_files(self) -> bool:
        return bool(self.changes or self.unshown or self.unknown)


@dataclass
class Prompt:
    """What the user asked for, and the work done for it. A run or a `korg exec` is one prompt."""

    seq: int
    # What a list shows. For a `korg exec` that has ended, this is its end.
    entry: Entry = field(compare=False)
    counts: Counts = field(default_factory=Counts)
    # The end of a turn whose answer only a hook gave.
    answered: AgentToolCall | None = field(default=None, compare=False)
    # The seq at which each of its tool steps began.
    steps: list[int] = field(default_factory=list)
    # What its steps changed in `folder`, by the seq of each one's end.
    edits: dict[int, list[Change]] = field(default_factory=dict)
    # The seq of each step's end, by that of its start. A step that has no end has its start.
    ends: dict[int, int] = field(default_factory=dict)
    bill: Bill = field(default_factory=Bill)
    # The first agent to act for it, and the timestamp of the latest step or model call.
    agent: str | None = None
    worked_until: str | None = None
    # The sandboxes of its run, and the event that ended that.
    sandboxes: list[Confinement] = field(default_factory=list)
    end: AgentToolCall | None = field(default=None, compare=False)
    # What `effects_of` has read, by the seq of each step's end.
    effects: dict[int, StepEffect] = field(default_factory=dict, compare=False)
    # The lines that were added and removed, by the changes of a file in its latest summary.
    line_counts: dict[tuple[Change, ...], tuple[int, int]] = field(
        default_factory=dict, compare=False
    )

    @property
    def text(self) -> str:
        """The user's words, or the command of a `korg exec`."""
        call = self.entry.call
        assert call
        return str(call.tool_args.command) if call.tool == EXEC else call.args_as(PromptArgs).prompt

    @property
    def kind(self) -> str | None:
        """`campaign` or `run-once`, if it began a run."""
        return self.entry.call.args_as(PromptArgs).kind if self.entry.call else None

    @property
    def folder(self) -> str | None:
        """The branch id of the folder that it was given in."""
        return self.entry.event.branch

    @property
    def restorable(self) -> bool:
        """False if it was imported, as korg then has no snapshots of its work."""
        return not self.entry.event.imported

    def changes(self, timeline: Timeline) -> list[Change]:
        """The files that it left different, by path, without the steps that a rewind abandoned."""
        net: dict[str, Change] = {}
        live = (changes for seq, changes in self.edits.items() if timeline.is_live(seq))
        for change in chain.from_iterable(live):
            first = net.get(change.path, change)
            net[change.path] = replace(
                change,
                status="modified" if first.before and change.after else first.status,
                before=first.before,
                before_mode=first.before_mode,
            )
        return [
            change if change.after else replace(change, status="deleted")
            for _, change in sorted(net.items())
            if (change.before, change.before_mode) != (change.after, change.after_mode)
        ]


def prompt_of(ledger: Ledger, event: Event) -> Event | None:
    """The prompt that `event` belongs to, found through the index.

    That is the prompt in force when the step started. A sub-agent works for the prompt that was in
    force when it was given its task, and a `korg exec` is its own prompt.
    """
    # The end of a main agent's call tells all that its start would, which saves reading that.
    if event.tool in (None, PROMPT, EXEC) or event.imported or "/" in str(event.agent):
        event = _start_of(ledger, event)
        entry = Entry(event, ledger=ledger)
        if opens_prompt(entry):
            return event
        if is_sub_agent(entry):
            event = sub_agent_start(ledger, entry) or event
    began = event.started or event.seq
    found = ledger.find(session=event.session, tool=PROMPT, through=began, newest_first=True)
    return prompt_in_force(event, (prompt for prompt in found if opens_prompt(Entry(prompt))))


def opens_prompt(entry: Entry) -> bool:
    """Whether a new prompt begins here. What an agent asks of a sub-agent is not one."""
    event = entry.event
    if event.type == StepStarted.TYPE:
        return entry.agent == Actor.EXEC and entry.tool == EXEC
    if event.tool != PROMPT or event.speculative:
        return False
    if str(event.agent).startswith("human:"):
        return True
    return event.parent is None and event.recorded_by not in _DOORS_THAT_NAME_THE_USER


def prompt_in_force(start: Event, newest_first: Iterable[Event]) -> Event | None:
    """The prompt, among those of its session, that was in force at `start`."""
    earlier = (prompt for prompt in newest_first if prompt.seq <= start.seq)
    if not start.imported:
        return next((prompt for prompt in earlier if not prompt.imported), None)
    # An imported event's place in the ledger says nothing of when it happened.
    given = (prompt for prompt in earlier if str(prompt.timestamp) <= str(start.timestamp))
    return max(given, key=lambda prompt: (str(prompt.timestamp), prompt.seq), default=None)


def is_sub_agent(entry: Entry) -> bool:
    return "/" in (entry.agent or "") and entry.event.recorded_by in _DOORS_WITH_SUB_AGENTS


def sub_agent_start(ledger: Ledger, step: Entry) -> Event | None:
    """Where the sub-agent that takes `step` got its task: its latest prompt, or its first call."""
    session, agent, through = step.event.session, str(step.agent), step.seq
    first = ledger.last(session=session, agent=agent, tool=PROMPT, through=through) or next(
        ledger.find(session=session, agent=agent, through=through), None
    )
    return _start_of(ledger, first) if first else None


def _start_of(ledger: Ledger, event: Event) -> Event:
    return ledger.event(event.started) if event.started else event

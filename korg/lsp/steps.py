"""Finds what blame does not say of a step: its prompt, its model and the checks that followed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

from korg.errors import KorgError
from korg.history.events import EXEC, AgentToolCall, InferenceArgs, body_of
from korg.history.project import Project
from korg.history.read import Timeline, changes_of, plain, short_agent, snapshot_of
from korg.history.sessions import Check, Prompt, SessionState, catch_up, effects_of, prompt_of
from korg.ledger.certificates import ATTESTATION_VERSION, check_of
from korg.ledger.events import INFERENCE, Event
from korg.workspace.objects import Tree

# Each check with the branch id of the folder that it ran in.
_Checks = list[tuple[str | None, Check]]


@dataclass
class _Session:
    state: SessionState
    checks: _Checks = field(default_factory=list)


class Steps:
    """Answers for the steps of one project. Each session is read once, and then only followed."""

    def __init__(self, project: Project) -> None:
        self._project, self._ledger = project, project.ledger
        self._sessions: dict[str, _Session] = {}
        # The checks of `korg exec`, each of which is a session of its own.
        self._commands: _Checks = []
        self._commands_through = 0
        self._lines = lru_cache(maxsize=64)(self._read_lines)

    def prompt(self, step: Event) -> Prompt | None:
        start = prompt_of(self._ledger, step)
        return self._session(start).state.prompts.get(start.seq) if start else None

    def to_undo(self, step: Event, path: str) -> int | None:
        """The step that put this one's work in a folder. For a run's step that is its landing."""
        if not step.speculative:
            return step.seq
        prompt = self.prompt(step)
        effects = reversed(effects_of(self._project, prompt)) if prompt else ()
        return next((e.seq for e in effects if any(c.path == path for c in e.changes)), None)

    def model(self, step: Event) -> str | None:
        """The model that asked for the step, or else the same agent's nearest one in the prompt."""
        ledger, prompt = self._ledger, self.prompt(step)
        cause = ledger.event(step.started or step.seq).parent
        seqs = prompt.bill.seqs if prompt else []
        earlier = (seq for seq in reversed(seqs) if seq < step.seq)
        # A transcript may be imported after the step that it explains.
        later = (seq for seq in seqs if seq > step.seq)
        for event in map(ledger.event, chain([cause] if cause else [], earlier, later)):
            if event.tool == INFERENCE and (event.seq == cause or _who(event) == _who(step)):
                call = body_of(event, ledger).read_as(AgentToolCall)
                if model := call.args_as(InferenceArgs).model:
                    return model
        return None

    def checks_after(self, step: Event, path: str, line: str) -> list[Check]:
        """The check that ended the step's prompt, or else the next, and a last one that differs.

        Those of its session and of `korg exec` count, if they ran in its folder with its `line`.
        """
        ledger, prompt = self._ledger, self.prompt(step)
        if commands := list(ledger.find(tool=EXEC, after=self._commands_through)):
            self._commands += _checks_among(commands)
            self._commands_through = commands[-1].seq
        folders, timeline = (step.branch, ledger.folder_of(step)), Timeline(ledger)
        found = {
            check.seq: check
            for folder, check in (*self._session(step).checks, *self._commands)
            if check.seq >= step.seq and folder in folders and timeline.is_live(check.seq)
        }

        def first_with_line(seqs: list[int]) -> Check | None:
            return next(
                (found[n] for n in seqs if not self._ran_without(n, step, path, line)), None
            )

        own = found.keys() & (prompt.ends.values() if prompt else ())
        first = first_with_line([*sorted(own, reverse=True), *sorted(found)])
        if not (first and (last := first_with_line(sorted(found, reverse=True)))):
            return []
        return [first] if first.result == last.result else [first, last]

    def _ran_without(self, check: int, step: Event, path: str, line: str) -> bool:
        """Whether the check's snapshot lacks the line, as when it was undone or stashed."""
        # Without a snapshot, or after gc has dropped it, nothing speaks against the check.
        with suppress(KorgError):
            tree = Tree(self._project.store, snapshot_of(self._ledger.event(check)).tree)
            changes = changes_of(self._ledger, step)
            for change in changes:
                if change.path == path:
                    file = tree.file(path)
                    held = self._lines(file.oid if file else None)
                    before, own = self._lines(change.before), {line.strip()}
                    added = self._lines(change.after) - before
                    # The step's other lines speak for a line that was reformatted, or is a brace.
                    wanted = own & added or (own - before) | added
                    return bool(wanted) and held.isdisjoint(wanted)
            # The file had another name then. The check missed the step if all was as before it.
            return bool(changes) and all(
                (file.oid if (file := tree.file(each.path)) else None) == each.before
                for each in changes
            )
        return False

    def _read_lines(self, oid: str | None) -> frozenset[str]:
        data = plain(self._project.store.read_small(oid))
        return frozenset(line.strip() for line in data.decode(errors="replace").split("\n"))

    def _session(self, event: Event) -> _Session:
        session = self._sessions.setdefault(event.session, _Session(SessionState(event.session)))
        new = catch_up(self._project, session.state)
        session.checks += _checks_among(entry.event for entry in new)
        return session


def _checks_among(events: Iterable[Event]) -> _Checks:
    return [
        (event.branch, Check(event.seq, found["command"], found["result"]))
        for event in events
        if (found := check_of(event, ATTESTATION_VERSION))
    ]


def _who(event: Event) -> tuple[str, str, str | None]:
    """The agent whatever its version, its sub-agent and its worker."""
    agent, _, sub_agent = str(event.agent).partition("/")
    return short_agent(agent), sub_agent, event.tag("worker")

"""Reads what each step of a prompt changed and checked, and whether that still stands."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from korg.errors import KorgError
from korg.history.events import LAND, AgentToolCall, LandArgs, LedgerRewind, StepUndone, body_of
from korg.history.project import Project
from korg.history.read import (
    STARTS,
    Timeline,
    dropped_through,
    entry_of,
    undone_blocks,
    undone_steps,
)
from korg.history.sessions.prompts import Check, Prompt, StepEffect, prompt_of
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger


@dataclass
class Standing:
    """Tells which of the steps later than `after` are still in their folder."""

    ledger: Ledger
    after: int = 0
    through: int = MAX_SAFE_INTEGER

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.ledger, self.through)

    @cached_property
    def _undone(self) -> dict[int, int]:
        return undone_steps(self.ledger, self.after, self.through)

    @cached_property
    def cut(self) -> set[int]:
        """The steps of which a block is undone."""
        return set(undone_blocks(self.ledger, self.after, self.through).values())

    @cached_property
    def _only_pulled(self) -> set[int]:
        undos = (body_of(self.ledger.event(seq), self.ledger) for seq in {*self._undone.values()})
        return {seq for undo in undos for seq in undo.read_as(StepUndone).only_pulled or ()}

    @cached_property
    def _before_undone_rewinds(self) -> "list[tuple[int, Standing]]":
        """Each undone rewind's target, and how things stood before it. Its files are back."""
        rewinds = LedgerRewind.find(self.ledger, after=self.after, through=self.through)
        return [
            (rewind.target_seq_id, Standing(self.ledger, self.after, rewind.event.seq - 1))
            for rewind in rewinds
            if rewind.event.seq in self._undone
        ]

    def is_undone(self, seq: int) -> bool:
        """Whether an undo or a rewind took back the step that ended at `seq`."""
        if seq in self._undone or self.timeline.is_live(seq):
            return seq in self._undone
        earlier = self._before_undone_rewinds
        return all(then.is_undone(seq) for target, then in earlier if target < seq <= then.through)

    def left(self, effects: Iterable[StepEffect]) -> list[StepEffect]:
        """Those that changed files, and that an undo of their prompt has yet to take back."""
        changing = (each for each in effects if each.changed_files)
        return [e for e in changing if not (self.is_undone(e.seq) or e.seq in self._only_pulled)]


def step_ends(ledger: Ledger, prompt: Prompt) -> list[int]:
    """The end of each of its steps, oldest first, with the landings of a later `korg apply`."""
    ends = set(prompt.ends.values())
    for landing in ledger.find(tool=LAND, after=prompt.seq) if prompt.kind else ():
        call = body_of(landing, ledger).read_as(AgentToolCall)
        if landing.started and (candidate := call.args_as(LandArgs).candidate):
            asked = prompt_of(ledger, ledger.event(candidate))
            if asked and asked.seq == prompt.seq:
                ends.add(landing.seq)
    return sorted(ends)


def effects_of(project: Project, prompt: Prompt) -> list[StepEffect]:
    """What each of the prompt's steps did, oldest first. A step that has ended is read once."""
    ends = step_ends(project.ledger, prompt)
    return [prompt.effects.get(seq) or _read_effect(project, prompt, seq) for seq in ends]


def read_effects(project: Project, prompt: Prompt) -> Iterator[StepEffect]:
    """Reads the steps that `effects_of` has not read yet. A caller may stop, and go on later."""
    for seq in prompt.ends.values():
        effect = None if seq in prompt.effects else _read_effect(project, prompt, seq)
        # A step that is not kept is read each time, which is no progress.
        if effect and seq in prompt.effects:
            yield effect


def _read_effect(project: Project, prompt: Prompt, seq: int) -> StepEffect:
    event = project.ledger.event(seq)
    effect, is_whole = _effect(project, event)
    # An unreadable snapshot may be readable later, unless gc dropped it or a pull left it out.
    is_final = is_whole or project.pulled or seq < dropped_through(project.ledger)
    if is_final and event.type not in STARTS:
        prompt.effects[seq] = effect
    return effect


def check_in(event: Event) -> Check | None:
    from korg.ledger.certificates import ATTESTATION_VERSION, check_of

    found = check_of(event, ATTESTATION_VERSION)
    # A plain landing only repeats the verdict of its candidate's check.
    if found and found["kind"] != "landing":
        return Check(event.seq, found["command"], found["result"])
    return None


def _effect(project: Project, event: Event) -> tuple[StepEffect, bool]:
    """The step's effect, and whether its snapshots could be read."""
    check = check_in(event)
    if event.speculative or event.imported:
        return StepEffect(event.seq, event.branch, check=check), True
    from korg.history.read import changes_by

    entry, public, is_whole = entry_of(project, event), [], False
    # Without its snapshots, which gc may have dropped, no file is known to be public.
    with suppress(KorgError):
        public = changes_by(project, event) if entry.changed_files else []
        is_whole = entry.private_changes_if_readable is not None
    shown = {change.path for change in public}
    unshown = dict.fromkeys([*entry.lost, *entry.lost_git], "deleted")
    unshown |= {each.path: each.status for each in entry.all_changes if each.path not in shown}
    unknown = entry.no_snapshot or entry.unclosed == "gap"
    running = entry.unclosed == "running"
    return StepEffect(event.seq, event.branch, public, unshown, unknown, check, running), is_whole

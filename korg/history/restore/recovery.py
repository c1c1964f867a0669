"""Finishes or takes back a restore that was interrupted. Work done since the crash stays."""

from dataclasses import dataclass

from korg.errors import Refusal
from korg.history.events import (
    Actor,
    AgentToolCall,
    AnyEvent,
    Closing,
    LedgerRewind,
    RestoreStarted,
    RestoreUndone,
)
from korg.history.project import Project
from korg.history.record import with_changes
from korg.history.restore.operation import Present, Title, TitledOperation
from korg.history.restore.previews import Preview, Remark
from korg.ledger.events import Event
from korg.text import some
from korg.workspace.restore import is_restored, plan_recovery
from korg.workspace.trees import Snapshot, changes


@dataclass(frozen=True)
class Recovery(TitledOperation):
    """`korg rewind --continue` if `finish`, and else `korg rewind --abort`."""

    intent: Event
    finish: bool

    after_interruption = True

    def title(self, project: Project) -> Title:
        verb, seq = "Finish" if self.finish else "Undo", self.intent.seq
        return Title(f"{verb} the restore that began at event {seq}", seq)

    def plan(self, present: Present) -> Preview:
        ledger = present.project.ledger
        if ledger.last(started=self.intent.seq):
            raise Refusal(
                f"The restore at event {self.intent.seq} was finished or undone meanwhile.",
                "`korg log` shows which.",
            )
        started = RestoreStarted.of(self.intent, ledger)
        ends = (started.before, started.target) if self.finish else (started.target, started.before)
        plan, edited = plan_recovery(present.folder, present.snapshot, *ends)
        note = Remark(f"Not restored, as edited since the interruption: {some(edited)}", "warning")
        finishing = started.closing if self.finish else None
        return Preview(
            plan,
            finishing.read_as(AnyEvent).target_seq_id if finishing else None,
            remarks=[note] if edited else [],
            details={"edited": edited},
            partial=self.finish and bool(edited),
            resumes=started,
        )

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        """A restore that is finished stays the act of whoever began it."""
        begun = RestoreStarted.of(self.intent, present.project.ledger).closing
        return begun if self.finish and begun else RestoreUndone(by)


def resumed_closing(
    present: Present, started: RestoreStarted, closing: Closing, after: Snapshot
) -> Closing:
    """`closing` with its outcome, which credits it with none of the work since the crash."""
    store, seq = present.project.store, started.event.seq
    if isinstance(closing, RestoreUndone):
        return with_changes(present.project, closing.replace(started=seq), present.snapshot, after)
    # Its changes are those of the whole restore, however many attempts that took.
    intended = set(changes(store, started.before.tree, started.target.tree))
    own = [each for each in changes(store, started.before.tree, after.tree) if each in intended]
    if isinstance(closing, LedgerRewind) and not closing.keeps_after:
        called = AgentToolCall.last(present.project.ledger, after=seq)
        if called or not is_restored(present.folder, started.before, started.target, after):
            closing = closing.replace(keeps_after=seq)
    return closing.replace(started=seq, after=after, changes=own)

"""Landing: brings a run's candidate into the user's folder, as uncommitted changes."""

from dataclasses import dataclass

from korg.errors import KorgError, Refusal
from korg.history.events import (
    LAND,
    Actor,
    AgentToolCall,
    Candidate,
    Closing,
    LandArgs,
    LandResult,
    RunnerReport,
)
from korg.history.restore.operation import Operation, Present
from korg.history.restore.previews import Preview
from korg.ledger.confinement import Confinement
from korg.ledger.ledger import Ledger
from korg.workspace.objects import Store
from korg.workspace.trees import merge, with_tree


def candidate_at(ledger: Ledger, seq: int) -> Candidate:
    event = ledger.event(seq)
    if event.type == Candidate.TYPE:
        return Candidate.of(event, ledger)
    latest = Candidate.last(ledger, session=event.session) or Candidate.last(ledger)
    raise KorgError(
        f"Event {seq} is not a candidate.",
        f"Try `korg apply {latest.event.seq}`." if latest else "`korg --goal TASK` makes one.",
    )


@dataclass(frozen=True)
class Landing(Operation):
    """Merges a candidate with whatever was edited since its run began."""

    candidate: Candidate
    # The verdict and the test report of a check on the merged files, in place of the candidate's.
    checked: tuple[str, RunnerReport] | None = None
    # Where that check ran.
    sandbox: Confinement | None = None

    def is_in(self, store: Store, tree: str) -> bool:
        """Whether `tree` already holds the candidate's changes."""
        merged = merge(store, self.candidate.base, tree, self.candidate.tree)
        return merged.tree == tree and not merged.conflicts

    def merged_into(self, store: Store, tree: str) -> str:
        """`tree` with the candidate's changes. Refuses on a conflict, or if it has them."""
        seq = self.candidate.event.seq
        merged = merge(store, self.candidate.base, tree, self.candidate.tree)
        if merged.conflicts:
            raise Refusal(
                f"The change conflicts with edits made meanwhile in {', '.join(merged.conflicts)}, "
                "so nothing was changed.",
                f"`korg show {seq}` shows it; once those lines are free, "
                f"`korg apply {seq}` lands it.",
            )
        if merged.tree == tree:
            raise Refusal("The folder already holds this change.")
        return merged.tree

    def plan(self, present: Present) -> Preview:
        store, now, event = present.project.store, present.snapshot, self.candidate.event
        plan = present.plan(with_tree(store, now, self.merged_into(store, now.tree)))
        if plan.private:
            raise Refusal(
                f"The change would replace {', '.join(plan.private)}, which git ignores and the "
                "builder never saw, so nothing was changed.",
                f"Move that away, and `korg apply {event.seq}` lands the change.",
            )
        return Preview(plan, cause=event)

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        candidate = self.candidate
        check, report = self.checked or (candidate.check, candidate.test_report)
        result = LandResult(check, merged=preview.plan.changes != candidate.changes)
        args = LandArgs(candidate.event.seq)
        sandbox = self.sandbox.as_json() if self.sandbox else None
        return AgentToolCall(by, LAND, args, result, test_report=report, sandbox=sandbox)

"""Bringing a candidate into the user's folder, as uncommitted changes."""

from korg.errors import KorgError, Refusal
from korg.history.read.states import changes_of
from korg.history.record.recorder import EventContext, Recorder
from korg.history.restore.flow import Closing, carry_out
from korg.history.runs import CANDIDATE, LAND
from korg.ledger.events import TOOL_CALL, Event
from korg.ledger.ledger import Ledger
from korg.workspace.objects.store import Store
from korg.workspace.restore.restoring import RestorePlan, plan_restore
from korg.workspace.trees.merging import merge, with_tree
from korg.workspace.trees.snapshot import Snapshot


def candidate_at(ledger: Ledger, seq: int) -> Event:
    event = ledger.event(seq)
    if event.type == CANDIDATE:
        return event
    latest = ledger.last(type=CANDIDATE, session=event.session) or ledger.last(type=CANDIDATE)
    raise KorgError(
        f"Event {seq} is not a candidate.",
        f"Try `korg apply {latest.seq}`." if latest else "`korg --goal TASK` makes one.",
    )


def holds(store: Store, candidate: Event, present: str) -> bool:
    merged = merge(store, candidate.body["base"], present, candidate.body["tree"])
    return merged.tree == present and not merged.conflicts


def merged_tree(store: Store, candidate: Event, present: str) -> str:
    """The candidate, merged with whatever was edited since its run began."""
    merged = merge(store, candidate.body["base"], present, candidate.body["tree"])
    if merged.conflicts:
        raise Refusal(
            f"The change conflicts with edits made meanwhile in {', '.join(merged.conflicts)}, "
            "so nothing was changed.",
            f"`korg show {candidate.seq}` shows it; once those lines are free, "
            f"`korg apply {candidate.seq}` lands it.",
        )
    if merged.tree == present:
        raise Refusal("The folder already holds this change.")
    return merged.tree


def plan_landing(recorder: Recorder, candidate: Event, present: Snapshot) -> RestorePlan:
    store = recorder.project.store
    target = with_tree(store, present, merged_tree(store, candidate, present.tree))
    plan = plan_restore(recorder.folder, present, target)
    if plan.private:
        raise Refusal(
            f"The change would replace {', '.join(plan.private)}, which git ignores and the "
            "builder never saw, so nothing was changed.",
            f"Move that away, and `korg apply {candidate.seq}` lands the change.",
        )
    return plan


def land(recorder: Recorder, candidate: Event, agent: str) -> Event:
    with recorder.project.lock.held():
        plan = plan_landing(recorder, candidate, recorder.observe())
        merged = plan.changes != changes_of(recorder.ledger, candidate)
        fields = {
            "source_agent": agent,
            "tool_name": LAND,
            "args": {"candidate": candidate.seq},
            "result": {"check": candidate.body["check"], "merged": merged},
            "success": True,
            "duration_ms": 0,
        }
        cause = candidate.seq if candidate.session == recorder.session else None
        return carry_out(recorder, plan, Closing(TOOL_CALL, fields), EventContext(cause))

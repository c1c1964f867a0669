"""The states that the project's folder went through on the live timeline."""

from bisect import bisect_right
from dataclasses import dataclass

from korg.errors import KorgError
from korg.history.project.projects import Project
from korg.history.read.states import snapshot_of
from korg.history.read.timeline import Timeline
from korg.history.restore.rewind import target_after
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.workspace.trees.snapshot import Snapshot


@dataclass(frozen=True)
class State:
    # The event that left the files so. None for edits that are not recorded yet.
    seq: int | None
    snapshot: Snapshot


def live_states(project: Project, present: Snapshot) -> list[State]:
    """Oldest first, each with other files than the one before."""
    states: list[State] = []
    for event in Timeline(project.ledger).find(snapshot_of=project.ledger.id):
        # A snapshot without changes of its own may show a step half done.
        ends_a_change = "changes" in event.body
        if not states or (ends_a_change and snapshot_of(event).tree != states[-1].snapshot.tree):
            states.append(State(event.seq, snapshot_of(event)))
    if not states:
        raise KorgError("Nothing is recorded here yet.", "Start with `korg exec -- true`.")
    if present.tree != states[-1].snapshot.tree:
        states.append(State(None, present))
    return states


def position_of(project: Project, states: list[State], seq: int) -> int:
    """Which of `states` the folder was in just after `seq`."""
    target_after(project.ledger, seq)
    if not Timeline(project.ledger).is_live(seq):
        raise KorgError(
            f"A rewind abandoned event {seq}, and bisect searches only the live timeline.",
            "`korg log` lists the live events.",
        )
    return max(bisect_right(states, seq, key=lambda state: state.seq or MAX_SAFE_INTEGER) - 1, 0)

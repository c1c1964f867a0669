"""Rewind: puts the whole folder back as it was, and abandons the steps since then."""

from dataclasses import dataclass

from korg.errors import Refusal
from korg.history.events import Actor, Closing, LedgerRewind
from korg.history.project import Project
from korg.history.read import authors_since, require_snapshot, snapshot_of, state_at, state_before
from korg.history.restore.operation import Present, Title, TitledOperation, title_of
from korg.history.restore.previews import Preview, Remark, author_flags
from korg.ledger.events import INFERENCE, PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.workspace.git import moved_refs
from korg.workspace.restore import RestorePlan
from korg.workspace.trees import Snapshot


@dataclass(frozen=True)
class RewindTarget:
    """A moment to go back to."""

    # The last event that stays on the live timeline.
    seq: int
    snapshot: Snapshot
    # The event that the user named.
    named: Event
    # The checkpoint that the user named.
    checkpoint: str | None = None

    @property
    def side(self) -> str:
        return "before" if self.seq < self.named.seq else "after"


@dataclass(frozen=True)
class Rewind(TitledOperation):
    """Replaces the folder whole, so it may follow an interrupted restore."""

    target: RewindTarget

    after_interruption = True

    def title(self, project: Project) -> Title:
        return title_of(project, f"Rewind to {self.target.side}", self.target.named)

    def plan(self, present: Present) -> Preview:
        require_snapshot(present.project, self.target.seq, self.target.snapshot)
        return preview_of_rewind(present, self.target, present.plan(self.target.snapshot))

    def closing(self, present: Present, preview: Preview, by: Actor) -> Closing:
        tip, name = present.project.ledger.prepare().seq, self.target.checkpoint
        return LedgerRewind(self.target.seq, tip, by, "operator rewind", checkpoint=name)


def preview_of_rewind(present: Present, target: RewindTarget, plan: RestorePlan) -> Preview:
    """`plan`, with who changed its paths since the target, and the git refs that have moved."""
    project, named = present.project, target.named
    authors = authors_since(project, target.seq, present.snapshot, {c.path for c in plan.changes})
    elsewhere = (
        f"Event {named.seq} lies on another branch, a worktree.\n"
        "This restores your own folder as it was at that moment."
    )
    return Preview(
        plan,
        target.seq,
        authors,
        author_flags(authors, named.session),
        [Remark(elsewhere, "warning")] if named.speculative else [],
        moved_refs(project.store, target.snapshot, present.snapshot),
        {"other_branch": named.speculative},
    )


def target_after(ledger: Ledger, seq: int) -> RewindTarget:
    named = _with_state(ledger, seq)
    return RewindTarget(seq, state_at(ledger, ledger.id, seq), named)


def target_before(ledger: Ledger, seq: int) -> RewindTarget:
    named = _with_state(ledger, seq)
    return RewindTarget(*state_before(ledger, ledger.id, named), named)


def _with_state(ledger: Ledger, seq: int) -> Event:
    """The event at `seq`. Refuses one whose snapshots show the folder at its import instead."""
    event = ledger.event(seq)
    if not event.imported or (event.tool == INFERENCE and _is_in_place(ledger, event)):
        return event
    raise Refusal(
        f"Event {seq} was imported and has no snapshot, so korg cannot rewind to it.",
        "`korg rewind` lists the turns that have one. After `korg setup`, new sessions do.",
    )


def _is_in_place(ledger: Ledger, reply: Event) -> bool:
    """Whether hooks recorded the reply's session, and it was imported before any file changed."""
    hooked = ledger.last(session=reply.session, snapshot_of=ledger.id, through=reply.seq)
    prompt = ledger.last(session=reply.session, agent=Actor.USER, tool=PROMPT, through=reply.seq)
    if not hooked or (prompt and prompt.imported and prompt.seq > hooked.seq):
        return False
    state = state_at(ledger, ledger.id, reply.seq)
    for holder in ledger.find(snapshot_of=ledger.id, through=reply.seq, newest_first=True):
        if snapshot_of(holder) != state:
            return False
        if str(holder.timestamp) <= str(reply.timestamp):
            return True
    return False

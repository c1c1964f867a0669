"""Tells what `korg gc` has dropped and `korg forget` has erased, and refuses to use either."""

import hmac
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple
from itertools import groupby
from pathlib import Path

from korg.errors import Refusal
from korg.history.events import Forgotten, SnapshotsDropped
from korg.history.project import Project
from korg.ledger.blobs import MissingBlob
from korg.ledger.ledger import Ledger
from korg.text import some
from korg.workspace.objects import Reach, Store, erased_ids
from korg.workspace.trees import Snapshot


def require_snapshot(project: Project, seq: int, snapshot: Snapshot) -> None:
    """Refuse if gc or forget took from `snapshot`, the state at `seq`. A whole one always passes.

    Other damage is found by whoever reads the objects.
    """
    ledger = project.ledger
    if not (ledger.last(type=SnapshotsDropped.TYPE) or ledger.last(type=Forgotten.TYPE)):
        return
    from korg.workspace.objects import Reach, Store

    # The project's own reader may still have a pack open that was erased since.
    reach = Reach(Store(project.store.path))
    for tree in astuple(snapshot):
        reach.add_tree(tree, b"/")
    if not reach.missing:
        return
    erased = reach.missing & forgotten(ledger)[0]
    if erased != reach.missing and (drop := _drop_of(ledger, seq)):
        raise Refusal(
            f"The snapshot at event {seq} was dropped by `korg gc` (event {drop.event.seq}).",
            f"Snapshots from event {dropped_through(ledger)} on are kept, as are checkpoints.",
        )
    if erased:
        raise Refusal(
            f"The snapshot at event {seq} is incomplete: `korg forget` erased a file of it "
            f"({some(sorted(oid[:12] for oid in erased))}).",
            "Choose an event from before that version was written, or after it was replaced. "
            f"`korg rewind --seq {seq} -- PATH...` still restores its other files.",
        )


def dropped_seqs(ledger: Ledger) -> set[int]:
    """The events that no longer keep objects in the store."""
    return {seq for drop in SnapshotsDropped.find(ledger) for span in _spans(drop) for seq in span}


def dropped_through(ledger: Ledger) -> int:
    """From this event on, no snapshot was dropped."""
    return max((drop.through_seq_id for drop in SnapshotsDropped.find(ledger)), default=0)


def as_ranges(seqs: Iterable[int]) -> list[list[int]]:
    runs = groupby(enumerate(sorted(seqs)), key=lambda pair: pair[1] - pair[0])
    return [[run[0][1], run[-1][1]] for run in (list(pairs) for _, pairs in runs)]


def _spans(drop: SnapshotsDropped) -> Iterator[range]:
    # Without its list, the drop gives nothing up.
    with suppress(MissingBlob):
        for first, last in drop.events:
            yield range(first, last + 1)


def _drop_of(ledger: Ledger, seq: int) -> SnapshotsDropped | None:
    """The drop that took the state at `seq`, which an earlier event may have held."""
    drops = [drop for drop in SnapshotsDropped.find(ledger) if seq <= drop.through_seq_id]
    exact = (drop for drop in drops if any(seq in span for span in _spans(drop)))
    return next(exact, drops[-1] if drops else None)


def require_undropped(project: Project, seq: int, snapshot: Snapshot) -> None:
    """As `require_snapshot`, but one that lacks only forgotten versions passes."""
    try:
        require_snapshot(project, seq, snapshot)
    except Refusal:
        reach = Reach(Store(project.store.path))
        for tree in astuple(snapshot):
            reach.add_tree(tree, b"/")
        if reach.missing - forgotten(project.ledger)[0]:
            raise


def forgotten(ledger: Ledger) -> tuple[set[str], set[str]]:
    """The ids of the file versions, and the hashes of blobs and texts. Some may be back since."""
    objects: set[str] = set()
    blobs: set[str] = set()
    veiled: set[str] = set()
    for erased in Forgotten.find(ledger):
        objects.update(erased.objects)
        blobs.update(erased.blobs, erased.texts or ())
        veiled.update(erased.veiled)
    if veiled:
        store = ledger.path.parent / "snapshots.git"
        objects.update(oid for oid in erased_ids(store) if veil(store, oid) in veiled)
    return objects, blobs


def veil(store: Path, oid: str) -> str:
    """Stands in for an id that no event has published, which could test guesses of the file."""
    return hmac.new((store / "salt").read_bytes(), oid.encode(), "sha256").hexdigest()

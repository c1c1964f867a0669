"""The events about the ledger itself, and about what its store has given up."""

from korg.history.events.actors import Actor
from korg.history.events.fields import Body, Seq
from korg.workspace.trees import Snapshot


class LedgerCreated(Body, frozen=True):
    """The first event of every ledger."""

    ledger_id: str
    format_version: int
    signer: str


class SignerChanged(Body, frozen=True):
    """The signing key was replaced."""

    previous: str | None
    signer: str


class SnapshotsDropped(Body, frozen=True):
    """Old events keep no objects in the store any more."""

    # Inclusive ranges of seqs.
    events: list[list[int]]
    # The last event that was old enough, and the snapshot there.
    through_seq_id: Seq
    kept: Snapshot | None
    # How many were dropped.
    snapshots: int
    older_than_secs: int
    by: Actor


class Forgotten(Body, frozen=True):
    """File versions, by git id, and blobs and texts, by SHA-256, were erased."""

    objects: list[str]
    # Salted hashes of the ids that no event shows.
    veiled: list[str]
    # Only those whose hashes a line of the ledger shows. Any other's hash was a text.
    blobs: list[str]
    by: Actor
    texts: list[str] | None = None

"""The mode, the leases and the latest run as they stood at a checkpoint, and their cache."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass

import msgspec

from korg.durable import replace_file
from korg.history.control import Lease, leases_at
from korg.history.events import CheckpointCreated, ModeSwitched, RunStarted
from korg.history.project import Project
from korg.history.read import Entry
from korg.history.sessions import SessionState


@dataclass(frozen=True)
class RunProgress:
    """How far a run was. It holds no text, so `korg forget` never needs to clear the cache."""

    session: str
    status: str
    steps: int
    tokens: int


@dataclass(frozen=True)
class Projections:
    """The mode, the leases and the latest run at a checkpoint."""

    mode: str | None
    leases: list[Lease]
    run: RunProgress | None


def projections_of(project: Project, checkpoint: CheckpointCreated) -> Projections:
    """Reads them from the cache, or from the ledger if the cache is missing or damaged."""
    key = checkpoint.event.hash
    path = project.path / "cache" / "checkpoints" / str(checkpoint.event.seq)
    with suppress(OSError, ValueError, msgspec.DecodeError):
        digest, _, data = path.read_bytes().partition(b"\n")
        if digest == _digest(key, data):
            return msgspec.json.decode(data, type=Projections)
    folded = _folded(project, checkpoint.target_seq_id)
    data = json.dumps(asdict(folded)).encode()
    with suppress(OSError):
        replace_file(path, _digest(key, data) + b"\n" + data)
    return folded


def _digest(key: str, data: bytes) -> bytes:
    # The prefix is the version of what the cache holds.
    return hashlib.sha256(b"2" + key.encode() + data).hexdigest().encode()


def _folded(project: Project, seq: int) -> Projections:
    ledger, run = project.ledger, None
    if started := ledger.last(type=RunStarted.TYPE, through=seq):
        view = SessionState(started.session)
        for event in ledger.find(session=started.session, through=seq):
            view.apply(Entry(event, ledger=ledger))
        run = RunProgress(view.session, view.status, view.counts.steps, view.counts.tokens or 0)
    switch = ModeSwitched.last(ledger, through=seq)
    return Projections(switch.mode if switch else None, leases_at(project, seq), run)

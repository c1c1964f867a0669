"""The mode, the leases and the latest run as they stood at a checkpoint, and their cache."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass

from korg.durable import replace_file
from korg.history.control.resolver import Lease, leases_at
from korg.history.project.projects import Project
from korg.history.read.entries import Entry
from korg.history.restore.checkpoints import Checkpoint
from korg.history.runs import MODE_SWITCHED, RUN_STARTED
from korg.history.sessions.state import SessionState


@dataclass(frozen=True)
class Run:
    """It holds no text of the run, so that nothing in the cache ever needs to be forgotten."""

    session: str
    status: str
    steps: int
    tokens: int


@dataclass(frozen=True)
class Projections:
    mode: str | None
    leases: list[Lease]
    run: Run | None


def projections_of(project: Project, checkpoint: Checkpoint) -> Projections:
    """From the cache. One that is missing or damaged is folded from the ledger again."""
    key = checkpoint.event.hash
    path = project.path / "cache" / "checkpoints" / str(checkpoint.event.seq)
    with suppress(OSError, ValueError, KeyError, TypeError):
        digest, _, data = path.read_bytes().partition(b"\n")
        if digest == _digest(key, data):
            held = json.loads(data)
            leases = [Lease(**lease) for lease in held["leases"]]
            return Projections(held["mode"], leases, Run(**held["run"]) if held["run"] else None)
    folded = _folded(project, checkpoint.seq)
    data = json.dumps(asdict(folded)).encode()
    with suppress(OSError):
        replace_file(path, _digest(key, data) + b"\n" + data)
    return folded


def _digest(key: str, data: bytes) -> bytes:
    # The prefix is the version of what the cache holds.
    return hashlib.sha256(b"2" + key.encode() + data).hexdigest().encode()


def _folded(project: Project, seq: int) -> Projections:
    ledger, run = project.ledger, None
    if started := ledger.last(type=RUN_STARTED, through=seq):
        view = SessionState(started.session)
        for event in ledger.find(session=started.session, through=seq):
            view.apply(Entry(event, ledger=ledger))
        run = Run(view.session, view.status, view.counts.steps, view.counts.tokens or 0)
    switch = ledger.last(type=MODE_SWITCHED, through=seq)
    return Projections(switch.body["mode"] if switch else None, leases_at(project, seq), run)

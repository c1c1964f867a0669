"""The one authority on mode, capabilities and leases. It keeps no state but the ledger's."""

import time
from dataclasses import dataclass, replace
from uuid import NAMESPACE_OID, uuid5

from korg.history.modes import DEFAULT_MODE, Capability, Mode, mode_named
from korg.history.presence import is_running
from korg.history.projects import Project
from korg.history.recorder import Recorder, Where
from korg.history.runs import EFFECT_HEALED, LEASE_ACQUIRED, LEASE_RELEASED, MODE_SWITCHED
from korg.ledger.events import Event

LANDING_LEASE = "landing"


@dataclass(frozen=True)
class Lease:
    name: str
    session: str
    # Seconds since the epoch.
    expires: float


def resolve_mode(name: str | None, *, preview: bool = False, speculative: bool = False) -> Mode:
    mode = mode_named(name or DEFAULT_MODE)
    capabilities = mode.capabilities - ({Capability.LANDING} if preview else set())
    return replace(
        mode, capabilities=capabilities | ({Capability.SHARED_CACHE} if speculative else set())
    )


def latest_mode(project: Project) -> str | None:
    switch = project.ledger.last(type=MODE_SWITCHED)
    return switch.body["mode"] if switch else None


def enter_mode(recorder: Recorder, mode: Mode, where: Where) -> None:
    """A campaign keeps the mode that it entered, whatever another one enters later."""
    fields = {
        "mode": mode.name,
        "previous": latest_mode(recorder.project),
        "capabilities": sorted(map(str, mode.capabilities)),
    }
    recorder.record(MODE_SWITCHED, fields, where)


def lease_holder(project: Project, name: str) -> Lease | None:
    """The lease as last taken, unless it was given back. It may have lapsed."""
    ledger = project.ledger
    taken = _latest(project, LEASE_ACQUIRED, name, after=0)
    if taken is None:
        return None
    returns = ledger.find(type=LEASE_RELEASED, after=taken.seq)
    if any((e.body["id"], e.session) == (name, taken.session) for e in returns):
        return None
    since = taken.metadata["emitted_at"]["physical"] / 1000
    return Lease(name, taken.session, since + taken.body["duration_secs"])


def try_acquire(recorder: Recorder, name: str, seconds: int, where: Where) -> bool:
    """A lease lapses when its time is up or its holder dies, and is then taken over openly."""
    project = recorder.project
    with project.ledger.lock.held():
        held = lease_holder(project, name)
        if held and held.session != recorder.session:
            if held.expires > time.time() and is_running(project, held.session):
                return False
            reason = f"Took over the {name} lease, which {held.session} left behind."
            recorder.record(EFFECT_HEALED, {"reason": reason}, where)
        fields = _names(recorder, name) | {"duration_secs": seconds}
        recorder.record(LEASE_ACQUIRED, fields, where)
    return True


def release(recorder: Recorder, name: str, where: Where) -> None:
    recorder.record(LEASE_RELEASED, _names(recorder, name), where)


def _names(recorder: Recorder, name: str) -> dict[str, object]:
    return {"id": name, "owner_id": str(uuid5(NAMESPACE_OID, recorder.session))}


def _latest(project: Project, event_type: str, name: str, after: int) -> Event | None:
    events = project.ledger.find(type=event_type, after=after, newest_first=True)
    return next((event for event in events if event.body["id"] == name), None)

"""The one authority on mode, capabilities and leases. It keeps no state but the ledger's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from uuid import NAMESPACE_OID, uuid5

from korg.errors import Refusal
from korg.history.control.modes import DEFAULT_MODE, Capability, Mode, mode_named
from korg.history.project.presence import is_running
from korg.history.project.projects import Project
from korg.history.record.recorder import EventContext, Recorder
from korg.history.runs import EFFECT_HEALED, LEASE_ACQUIRED, LEASE_RELEASED, MODE_SWITCHED
from korg.ledger.canonical import Json
from korg.ledger.events import NO_SESSION, Draft, Event

LANDING_LEASE = "landing"

_CAMPAIGN_LEASE = "campaign:"
# A campaign may wait for an answer for days. Its lease is meant to lapse with its process.
_CAMPAIGN_LEASE_SECONDS = 365 * 24 * 3600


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


def enter_mode(recorder: Recorder, mode: Mode, where: EventContext) -> None:
    """A campaign keeps the mode that it entered, whatever another one enters later."""
    recorder.record(MODE_SWITCHED, _switch(recorder.project, mode), where)


def switch_mode(project: Project, mode: Mode, by: str) -> Event:
    """Make `mode` the default of later campaigns."""
    with project.ledger.lock.held():
        if session := running_campaign(project):
            raise Refusal(
                f"The mode cannot change while {session} holds the campaign lease.",
                "Wait for its end, or abort it.",
            )
        return project.ledger.append(Draft(MODE_SWITCHED, _switch(project, mode) | {"by": by}))


def chosen_mode(project: Project) -> str | None:
    """The last switch that no run made."""
    switch = project.ledger.last(type=MODE_SWITCHED, session=NO_SESSION)
    return switch.body["mode"] if switch else None


@contextmanager
def campaign_lease(recorder: Recorder, where: EventContext) -> Iterator[None]:
    """Each campaign has its own, so several can run at once."""
    name = _CAMPAIGN_LEASE + recorder.session
    _acquire(recorder, name, _CAMPAIGN_LEASE_SECONDS, where)
    try:
        yield
    finally:
        release(recorder, name, where)


def running_campaign(project: Project) -> str | None:
    """The session of the latest campaign that still holds its lease."""
    leases = reversed(live_leases(project))
    return next((each.session for each in leases if each.name.startswith(_CAMPAIGN_LEASE)), None)


def live_leases(project: Project) -> list[Lease]:
    """Those that were neither given back nor have lapsed, oldest first."""
    ledger = project.ledger
    taken = {event.body["id"]: event for event in ledger.find(type=LEASE_ACQUIRED)}
    alive = (name for name, event in taken.items() if is_running(project, event.session))
    held = (lease_holder(project, name) for name in alive)
    return [lease for lease in held if lease and lease.expires > time.time()]


def lease_holder(project: Project, name: str) -> Lease | None:
    """The lease as last taken, unless it was given back. It may have lapsed."""
    ledger = project.ledger
    taken = _latest(project, LEASE_ACQUIRED, name, after=0)
    if taken is None:
        return None
    returns = ledger.find(type=LEASE_RELEASED, after=taken.seq)
    if any((e.body["id"], e.session) == (name, taken.session) for e in returns):
        return None
    return _lease(taken)


def leases_at(project: Project, seq: int) -> list[Lease]:
    """Those that were neither given back nor past their time at that event."""
    ledger = project.ledger
    taken = {event.body["id"]: event for event in ledger.find(type=LEASE_ACQUIRED, through=seq)}
    for event in ledger.find(type=LEASE_RELEASED, through=seq):
        held = taken.get(event.body["id"])
        if held and held.seq < event.seq and held.session == event.session:
            del taken[event.body["id"]]
    then = _seconds(ledger.event(seq))
    return [lease for lease in map(_lease, taken.values()) if lease.expires > then]


def try_acquire(recorder: Recorder, name: str, seconds: int, where: EventContext) -> bool:
    """A lease lapses when its time is up or its holder dies, and is then taken over openly."""
    project = recorder.project
    with project.ledger.lock.held():
        held = lease_holder(project, name)
        if held and held.session != recorder.session:
            if held.expires > time.time() and is_running(project, held.session):
                return False
            reason = f"Took over the {name} lease, which {held.session} left behind."
            recorder.record(EFFECT_HEALED, {"reason": reason}, where)
        _acquire(recorder, name, seconds, where)
    return True


def release(recorder: Recorder, name: str, where: EventContext) -> None:
    recorder.record(LEASE_RELEASED, _names(recorder, name), where)


def _lease(taken: Event) -> Lease:
    return Lease(taken.body["id"], taken.session, _seconds(taken) + taken.body["duration_secs"])


def _seconds(event: Event) -> float:
    return float(event.metadata["emitted_at"]["physical"] / 1000)


def _acquire(recorder: Recorder, name: str, seconds: int, where: EventContext) -> None:
    recorder.record(LEASE_ACQUIRED, _names(recorder, name) | {"duration_secs": seconds}, where)


def _switch(project: Project, mode: Mode) -> Json:
    return {
        "mode": mode.name,
        "previous": latest_mode(project),
        "capabilities": sorted(map(str, mode.capabilities)),
    }


def _names(recorder: Recorder, name: str) -> dict[str, object]:
    return {"id": name, "owner_id": str(uuid5(NAMESPACE_OID, recorder.session))}


def _latest(project: Project, event_type: str, name: str, after: int) -> Event | None:
    events = project.ledger.find(type=event_type, after=after, newest_first=True)
    return next((event for event in events if event.body["id"] == name), None)

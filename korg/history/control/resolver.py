"""Decides a run's mode and hands out leases. All of its state is in the ledger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import NAMESPACE_OID, uuid5

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from korg.errors import Refusal
from korg.history.control.modes import DEFAULT_MODE, Capability, Mode, mode_named
from korg.history.events import Actor, EffectHealed, LeaseAcquired, LeaseReleased, ModeSwitched
from korg.history.project import Project, is_running
from korg.history.record import EventContext, Recorder
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import NO_SESSION, Event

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
    switch = ModeSwitched.last(project.ledger)
    return switch.mode if switch else None


def enter_mode(recorder: Recorder, mode: Mode, where: EventContext) -> None:
    """Record the mode of a campaign, which it keeps whatever another one enters later."""
    recorder.record(_switch(recorder.project, mode, UNSET), where)


def switch_mode(project: Project, mode: Mode, by: Actor) -> Event:
    """Make `mode` the default of later campaigns."""
    with project.ledger.lock.held():
        if session := running_campaign(project):
            raise Refusal(
                f"The mode cannot change while {session} holds the campaign lease.",
                "Wait for its end, or abort it.",
            )
        return project.ledger.append(_switch(project, mode, by).to_draft())


def chosen_mode(project: Project) -> str | None:
    """The mode that the user last chose as the default of campaigns."""
    switch = ModeSwitched.last(project.ledger, session=NO_SESSION)
    return switch.mode if switch else None


@contextmanager
def campaign_lease(recorder: Recorder, where: EventContext) -> Iterator[None]:
    """Hold a lease while a campaign runs. Each has its own, so several can run at once."""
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
    """The leases that were neither given back nor have lapsed, oldest first."""
    now = time.time()
    held = _held_leases(project, MAX_SAFE_INTEGER).values()
    return [lease for lease in held if lease.expires > now and is_running(project, lease.session)]


def leases_at(project: Project, seq: int) -> list[Lease]:
    """The leases that were neither given back nor past their time at that event."""
    then = project.ledger.event(seq).recorded_ms / 1000
    return [lease for lease in _held_leases(project, seq).values() if lease.expires > then]


def try_acquire(recorder: Recorder, name: str, seconds: int, where: EventContext) -> bool:
    """Take the lease unless another run holds it. One that has lapsed is taken over."""
    project = recorder.project
    with project.ledger.lock.held():
        held = _held_leases(project, MAX_SAFE_INTEGER).get(name)
        if held and held.session != recorder.session:
            if held.expires > time.time() and is_running(project, held.session):
                return False
            reason = f"Took over the {name} lease, which {held.session} left behind."
            recorder.record(EffectHealed(reason), where)
        _acquire(recorder, name, seconds, where)
    return True


def release(recorder: Recorder, name: str, where: EventContext) -> None:
    recorder.record(LeaseReleased(name, owner_id(recorder.session)), where)


def owner_id(session: str) -> str:
    """The UUID by which leases, and korg 0.1's routes, name a session."""
    return str(uuid5(NAMESPACE_OID, session))


def _held_leases(project: Project, through: int) -> dict[str, Lease]:
    """By name, each lease as last taken up to that seq, unless it was given back."""
    ledger = project.ledger
    taken = {each.id: each for each in LeaseAcquired.find(ledger, through=through)}
    for released in LeaseReleased.find(ledger, through=through):
        held, event = taken.get(released.id), released.event
        if held and held.event.seq < event.seq and held.event.session == event.session:
            del taken[released.id]
    return {
        name: Lease(name, each.event.session, each.event.recorded_ms / 1000 + each.duration_secs)
        for name, each in taken.items()
    }


def _acquire(recorder: Recorder, name: str, seconds: int, where: EventContext) -> None:
    recorder.record(LeaseAcquired(name, owner_id(recorder.session), seconds), where)


def _switch(project: Project, mode: Mode, by: Actor | UnsetType) -> ModeSwitched:
    return ModeSwitched(mode.name, latest_mode(project), sorted(map(str, mode.capabilities)), by)

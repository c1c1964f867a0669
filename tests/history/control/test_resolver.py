from contextlib import ExitStack

import pytest

from korg.history.control.modes import MODES, Capability
from korg.history.control.resolver import release, resolve_mode, try_acquire
from korg.history.events import Actor
from korg.history.project.stores import open_project
from korg.history.record.calls import EventContext
from korg.history.record.recorder import recording
from korg.settings import SnapshotSettings
from tests.support.projects import fields


@pytest.fixture
def session(folder):
    with open_project(folder) as project:
        yield lambda name: recording(project, SnapshotSettings(), name, Actor.CLI)


def test_no_two_modes_are_the_same():
    assert len({(mode.capabilities, mode.rivals, mode.rounds) for mode in MODES.values()}) == len(
        MODES
    )


def test_a_preview_takes_landing_away_from_any_mode():
    assert all(
        Capability.LANDING not in resolve_mode(name, preview=True).capabilities for name in MODES
    )


def test_a_lease_has_one_holder_until_it_is_released(session):
    with session("a") as a, session("b") as b:
        assert try_acquire(a, "landing", 600, EventContext())
        assert not try_acquire(b, "landing", 600, EventContext())
        assert try_acquire(b, "another", 600, EventContext())
        release(a, "landing", EventContext())
        assert try_acquire(b, "landing", 600, EventContext())
    assert not fields("EffectHealed")


@pytest.mark.parametrize("lapse", ["death", "time"])
def test_a_lapsed_lease_is_taken_over_and_that_is_an_event(session, lapse):
    with ExitStack() as first, session("b") as b:
        a = first.enter_context(session("a"))
        assert try_acquire(a, "landing", -1 if lapse == "time" else 600, EventContext())
        if lapse == "death":
            first.close()
        assert try_acquire(b, "landing", 600, EventContext())
    assert len(fields("EffectHealed")) == 1

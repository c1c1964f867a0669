"""The wall clock jumps back. Files keep the times that they were given before the jump."""

import time
from datetime import UTC, datetime

import pytest

from korg.history.project.projects import find_project
from korg.ledger import clock
from korg.workspace.objects import batch
from tests.faults.victims import Victim
from tests.history.recordings import session
from tests.support.projects import recorded

DAY = 86400


@pytest.fixture
def set_back(monkeypatch):
    real = time.time_ns

    def jump(seconds):
        monkeypatch.setattr(time, "time_ns", lambda: real() - seconds * 10**9)
        monkeypatch.setattr(time, "time", lambda: time.time_ns() / 10**9)
        monkeypatch.setattr(clock, "now", lambda: datetime.fromtimestamp(time.time(), UTC))

    return jump


def test_each_operation_works_after_a_jump(operation, scene, dice, set_back):
    scene.reset()
    set_back(dice.choice([2, DAY, 3650 * DAY]))
    outcome = Victim(operation.run).start().outcome()
    assert outcome.code == 0, outcome.stderr
    operation.judge(outcome, dice)


def test_events_keep_their_order_and_recent_snapshots_do_not_pass_for_old(scene, set_back):
    scene.step({"a": "before the jump"})
    set_back(90 * DAY)
    scene.step({"a": "during it"})
    set_back(0)
    scene.step({"a": "after it"})
    ticks = [envelope["metadata"]["emitted_at"] for envelope in recorded()]
    order = [(tick["physical"], tick["logical"]) for tick in ticks]
    assert order == sorted(set(order))
    [collected] = scene.korg("gc", "--older-than", "30d", "--yes")["projects"]
    assert collected["snapshots_dropped"] == 0


@pytest.mark.parametrize("case", ["the clock is right again", "a worker began after the jump"])
def test_gc_spares_what_a_session_stored_after_a_jump(scene, set_back, monkeypatch, case):
    scene.step({"a": "1"})
    with session(scene.folder) as recorder:
        set_back(DAY)
        if "worker" in case:
            monkeypatch.setattr(batch, "_CLOCK_OFFSET", time.time_ns() - time.monotonic_ns())
        unnamed = recorder.project.store.write_blob(b"no event names it yet")
        set_back(DAY if "worker" in case else 0)
        scene.korg("gc")
        with find_project(scene.folder) as project:
            assert project.store.read_blob(unnamed) == b"no event names it yet"

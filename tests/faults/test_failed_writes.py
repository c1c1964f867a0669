"""Each system call that changes the disk fails in turn."""

import shutil

import pytest

from tests.faults.scale import LONG
from tests.faults.tracing import traced, writes_in

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")

FAULTS = {
    "an I/O error": lambda write: write.failing("EIO"),
    "a full disk": lambda write: write.failing_from_here("ENOSPC"),
    "a read-only disk": lambda write: write.failing_from_here("EROFS"),
}


def test_a_failed_write_loses_nothing(operation, scene, dice, tally, tmp_path):
    log = tmp_path / "calls"
    scene.reset()
    writes = writes_in(traced(operation.run, log)[1], scene.place)
    assert any("sync" in write.name for write in writes)
    hits = errors = 0
    for name, fault in FAULTS.items():
        for write in writes if LONG else dice.sample(writes, 1):
            scene.reset()
            outcome, calls = traced(operation.run, log, fault(write))
            with outcome.explaining(f"{name} at {write.line}"):
                outcome.assert_clear()
                operation.judge(outcome, dice)
            hits += any("(INJECTED)" in call for call in calls)
            errors += outcome.code != 0
    assert hits
    tally(f"{len(writes)} writes; {hits} faults hit, of which {errors} ended in an error")

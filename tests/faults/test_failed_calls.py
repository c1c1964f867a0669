"""Each system call that changes the disk fails in turn, and so do some that read it."""

import pytest

from tests.faults.operations import FirstUse, LargeRewind
from tests.faults.scale import scaled
from tests.faults.tracing import calls_in, traced
from tests.support.programs import needs

pytestmark = needs("strace")


@pytest.fixture
def fail(operation, scene, dice, tally, tmp_path):
    def each(fault, among, most):
        log = tmp_path / "calls"
        scene.reset()
        calls = calls_in(traced(operation.run, log)[1], scene.place)
        calls = list(filter(among, calls))
        chosen = dice.sample(calls, min(most or len(calls), len(calls)))
        hits = errors = 0
        for call in chosen:
            scene.reset()
            outcome, lines = traced(operation.run, log, fault(call))
            injected = [line for line in lines if "(INJECTED)" in line]
            with outcome.explaining(injected[:1]):
                outcome.assert_clear()
                operation.judge(outcome, dice)
            hits += bool(injected)
            errors += outcome.code != 0
        # Runs differ a little, as ids and times do, so one may end before its fault is due.
        assert hits > len(chosen) // 2 or len(chosen) == 1
        tally(f"{hits} faults in {len(calls)} calls; {errors} ended in an error")

    return each


def test_an_io_error_in_a_write(fail):
    fail(lambda call: call.failing("EIO"), lambda call: call.writes, scaled(1, None))


@pytest.mark.parametrize("error", ["ENOSPC", "EROFS"])
def test_a_disk_that_turns_full_or_read_only(fail, error):
    def changes(call):
        return call.writes and call.name != "fsync"

    fail(lambda call: call.failing_from_here(error), changes, scaled(1, None))


def test_an_io_error_in_a_read(fail):
    fail(lambda call: call.failing("EIO"), lambda call: not call.writes, scaled(1, 50))


def calls_of(operation, scene, log):
    scene.save(log.with_name("saved"))
    # Imports read too, and would shift the count of calls.
    operation.run(print)
    scene.reset()
    return calls_in(traced(operation.run, log)[1], scene.place)


def test_ignore_rules_that_cannot_be_read_do_not_pass_for_none(scene, tmp_path):
    operation, log = FirstUse(scene), tmp_path / "calls"
    calls = calls_of(operation, scene, log)
    read = next(call for call in calls if call.name == "read" and "/.gitignore" in call.line)
    scene.reset()
    outcome = traced(operation.run, log, read.failing("EIO"))[0]
    assert (outcome.code, outcome.acknowledged) == (2, [])
    assert "Input/output error" in outcome.stderr


def test_branches_that_cannot_be_listed_do_not_pass_for_a_replaced_repository(scene, tmp_path):
    operation, log = LargeRewind(scene), tmp_path / "calls"
    calls = calls_of(operation, scene, log)
    listings = [each for each in calls if each.name == "getdents64" and "refs/heads" in each.line]
    assert listings
    for listing in listings:
        scene.reset()
        traced(operation.run, log, listing.failing("EIO"))
        assert not [*operation.folder.glob(".git.old-*")]

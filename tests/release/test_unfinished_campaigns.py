"""A resume finds a released korg's work by the fingerprints of its jobs and of the leader's events.

If one of these tests fails, a job or an event has gained, lost or renamed a field. Users who
upgrade in the middle of a run would pay for its model calls twice.
"""

from collections import Counter

from tests.release.pinned import NOTES_TURNS, of_type, two_packages
from tests.support.model_server import ModelServer
from tests.support.projects import FIXED, served_by


def jobs(kind, events):
    return {each["metadata"]["tags"]["work"] for each in of_type(kind, events)}


def resume(old, folder, *flags):
    """Returns how often each persona asked the model."""
    swarm = two_packages(NOTES_TURNS)
    with ModelServer(swarm) as server:
        report = old.json("resume", *served_by(server), *flags)
    assert (report["landed"], report["check"]) == (True, "passed")
    assert (folder / "calc.py").read_text() == FIXED
    assert (folder / "notes.txt").read_text() == "first\nsecond\n"
    old.korg("verify", "--deep")
    return Counter(role for role, _ in swarm.heard)


def test_a_killed_campaign_goes_on_from_its_last_recorded_step(released, folder):
    old = released("unfinished-campaign")
    finished = jobs("WorkerFinished", old.stored)
    [cut_short] = jobs("WorkerStarted", old.stored) - finished

    asked = resume(old, folder)

    assert asked == {"benjamin": len(NOTES_TURNS) - 2, "opinion": 1}
    started = of_type("WorkerStarted", old.added())
    assert started[0]["metadata"]["tags"]["work"] == cut_short
    assert not jobs("WorkerStarted", started) & finished
    assert not of_type("Contract", old.added())
    assert [each["event"]["subject"] for each in of_type("DriftScored", old.added())] == ["diff"]
    assert old.json("replay")["identical"]


def test_a_campaign_that_waited_to_land_only_lands(released, folder):
    old = released("unlanded-campaign")

    assert not resume(old, folder, "--yes")

    done_before = {"WorkerStarted", "Contract", "DriftScored", "Candidate", "Arena", "DecisionMade"}
    assert done_before <= {each["event"]["event_type"] for each in old.stored}
    assert not done_before & {each["event"]["event_type"] for each in old.added()}

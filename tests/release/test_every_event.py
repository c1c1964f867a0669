"""A store in which a released korg recorded every type of event, through every way in."""

import json
import shutil

import pytest

import korg as api
from tests.release.pinned import accept_earlier_keys, as_far_as, envelopes, unpack
from tests.support.folders import fingerprints

# The tables of the ledger format, as released.
TYPES = """
LedgerCreated SignerChanged StepStarted AgentToolCall FilesChanged Gap RestoreStarted RestoreUndone
LedgerRewind StepUndone PathsRestored CheckpointCreated CheckpointDeleted Forked ForkCreated
ForkDiscarded SnapshotsDropped Forgotten RunStarted ModeSwitched ContextGathered WorkerStarted
WorkerPlaced WorkerFinished CacheWarmed Contract Candidate Arena DriftScored ApprovalRequested
DecisionMade AbortRequested LeaseAcquired LeaseReleased BudgetExhausted BreakerTripped
EffectRetrying EffectHealed
"""
TOOLS = """
user_prompt llm_inference session_complete exec land sync_restore merge checkpoint rollback catch_up
put_back client check run read_file list_files search edit_file write_file delete_file try_edit
"""


@pytest.fixture
def old(released, korg):
    old = released("everything")
    accept_earlier_keys(korg)
    return old


def test_it_has_every_type_of_event_and_every_tool_of_korg(release, tmp_path):
    stores = unpack("everything", tmp_path, release).glob("home/.korg/projects/*")
    events = [each["event"] for store in stores for each in envelopes(store)]
    assert {event["event_type"] for event in events} == set(TYPES.split())
    assert {event.get("tool_name") for event in events} >= set(TOOLS.split())


@pytest.mark.parametrize("caches", ["kept", "deleted"])
def test_it_reads_as_it_did(old, korg, caches):
    if caches == "deleted":
        shutil.rmtree(old.store / "cache")
    log = [json.loads(line) for line in korg("log", "--all", "--json").stdout.splitlines()]
    assert log == [old.stored[seq - 1] for seq in old.expected["log"]]
    for command, expected in old.expected["printed"].items():
        assert as_far_as(expected, old.json(*command.split())) == expected, command
    # Counts of steps and tokens are no stored format.
    sessions = [(each["session"], each["seq"]) for each in old.json("sessions")]
    assert sessions == [(each["session"], each["seq"]) for each in old.expected["sessions"]]
    assert "Count the llamas" in korg("log", "--all").stdout
    assert "llamas" in korg("recall", "llamas").stdout
    assert not old.added()


def test_the_python_api_reads_and_verifies_it(old, folder):
    with api.open_project(folder) as project:
        seqs = {event.seq for event in project.events(abandoned=True)}
        verdict = project.verify()
    assert seqs >= {each["seq_id"] for each in old.stored if "tool_name" in each["event"]}
    assert (verdict.valid, verdict.event_count) == (True, len(old.stored))


def test_it_rewinds_to_each_part_after_gc_and_records_on(old, korg, folder):
    korg("exec", "--", "sh", "-c", "echo later >> herd.txt")
    latest = fingerprints(folder)
    korg("gc")
    with api.open_project(folder) as project:
        for seq, expected in old.expected["folders"].items():
            project.rewind(int(seq))
            assert fingerprints(folder) == expected, f"seq {seq}"
    korg("rewind", "--seq", old.added()[1]["seq_id"])
    assert fingerprints(folder) == latest
    korg("verify", "--deep")


def test_its_transcripts_are_not_imported_twice(old, korg):
    korg("import", old.top / "transcripts")
    assert not old.added()


def test_its_runs_replay(old):
    for session, expected in old.expected["replayed"].items():
        assert old.json("replay", session)["steps_reexecuted"] == expected["steps_reexecuted"] > 0

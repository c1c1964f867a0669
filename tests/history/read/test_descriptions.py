import pytest

from korg.history.read.descriptions import describe
from korg.history.read.entries import entry_of
from korg.history.record.calls import EventContext
from tests.support.histories import record_raw

SNAPSHOT = dict.fromkeys(("tree", "private", "meta"), "0" * 40)


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        ("StepUndone", {"undoes": [4]}, "undo of 4"),
        ("StepUndone", {"undoes": [4], "redo": True}, "redo of 4"),
        ("StepUndone", {"undoes": [4], "of_session": "s"}, "undo of session s"),
        ("PathsRestored", {"paths": ["a"], "target_seq_id": 1}, "restore a as at 1"),
        (
            "CheckpointCreated",
            {"name": "ok", "target_seq_id": 1, "pins": SNAPSHOT},
            "checkpoint ok at 1",
        ),
        ("CheckpointDeleted", {"name": "ok", "target_seq_id": 1}, "checkpoint deleted ok"),
        ("LedgerRewind", {"checkpoint": "ok", "target_seq_id": 1}, "rewind to ok (1)"),
        ("Forked", {"parent": {"seq": 7}, "after": SNAPSHOT}, "forked from the parent's event 7"),
        ("ForkCreated", {"target_seq_id": 1}, "fork of event 1"),
        ("CheckpointDeleted", {"reason": "it lacks its seq"}, "CheckpointDeleted it lacks its seq"),
        ("ForkDiscarded", {}, "fork discarded"),
        ("SnapshotsDropped", {"through_seq_id": 9}, "snapshots dropped before event 9"),
        ("Forgotten", {"objects": ["a"], "veiled": ["b"]}, "forgot 2 file versions, 0 texts"),
    ],
)
def test_an_event_of_time_travel_is_put_in_words(recorder, kind, fields, words):
    event = record_raw(recorder, kind, fields, EventContext())
    assert str(describe(entry_of(recorder.project, event))) == words

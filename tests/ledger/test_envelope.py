import re
from datetime import UTC, datetime, timedelta

import pytest

from korg.errors import KorgError
from korg.ledger import clock, journal
from korg.ledger.verify.files import verify_file
from korg.ledger.verify.verdict import Options
from tests.ledger.stores import ZERO, call, checked, open_ledger


def test_a_new_ledger_opens_with_its_id_version_and_signer(ledger, store):
    ledger.append(call({"path": "naïve 🐍.py"}))
    first, second = checked(store)
    assert first["event"]["event_type"] == "LedgerCreated"
    assert first["event"]["format_version"] == 2
    assert first["event"]["signer"] == first["signer"]
    assert first["event"]["ledger_id"] == ledger.id == second["metadata"]["branch_id"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", second["event"]["timestamp"])
    assert verify_file(ledger.path, Options()).valid


def test_every_event_has_all_fourteen_metadata_keys(ledger, store):
    ledger.append(call())
    for event in checked(store):
        assert set(event["metadata"]) == {
            *("event_id", "correlation_id", "campaign_id", "causation_id", "root_event_id"),
            *("actor_id", "emitted_at", "branch_id", "span_id", "speculative", "retry_count"),
            *("tier", "tags", "triggered_by"),
        }
        assert set(event["metadata"]["emitted_at"]) == {"physical", "logical", "actor_id"}


def test_the_clock_goes_on_when_time_jumps_back(ledger, store, monkeypatch):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    for seconds in (0, -3600, -3599, 1):
        monkeypatch.setattr(clock, "now", lambda s=seconds: start + timedelta(seconds=s))
        open_ledger(store).append(call())
    ticks = [event["metadata"]["emitted_at"] for event in checked(store)]
    base = int(start.timestamp()) * 1000
    assert [(tick["physical"] - base, tick["logical"]) for tick in ticks] == [
        *((0, logical) for logical in range(4)),
        (1000, 0),
    ]
    assert ledger.event(3).timestamp.startswith("2029-12-31T23:00:00")


def test_an_event_names_its_cause_and_its_root(ledger):
    root = ledger.append(call(session="a"))
    child = ledger.append(call(session="a", parent=root.seq))
    ledger.append(call(session="b"))
    leaf = ledger.append(call(session="a", parent=child.seq))
    assert (root.parent, leaf.parent) == (None, child.seq)
    assert leaf.metadata["causation_id"] == child.metadata["event_id"]
    assert leaf.metadata["root_event_id"] == root.metadata["event_id"]


@pytest.mark.parametrize("parent", [-1, 0, 2, 3, 10**30])
def test_a_cause_must_be_an_earlier_event_of_the_session(ledger, store, parent):
    ledger.append(call(session="other"))
    with pytest.raises(KorgError):
        ledger.append(call(session="mine", parent=parent))
    assert len(checked(store)) == 2


def test_each_session_has_a_chain_of_its_own(ledger, store):
    a1, b1, a2, a3 = (ledger.append(call(session=name)) for name in "abaa")
    links = [event.envelope["session_prev_hash"] for event in (a1, b1, a2, a3)]
    assert links == [ZERO, ZERO, a1.hash, a2.hash]
    assert len(checked(store)) == 5


@pytest.mark.parametrize("session", ["", "bad\udcff", "会話"])
def test_an_odd_session_name_keeps_its_chain(ledger, store, session):
    first = ledger.append(call(session=session, tags={"k\udcff": "v\udcff"}))
    ledger.append(call(session=session, parent=first.seq))
    assert len(checked(store)) == 3


def test_a_source_id_is_recorded_once_in_a_session(ledger, store):
    first = ledger.append(call({"n": 1}, session="a", source_id="toolu_1"))
    elsewhere = ledger.append(call(session="b", source_id="toolu_1"))
    again = open_ledger(store).append(call({"n": 2}, session="a", source_id="toolu_1"))
    assert again.envelope == first.envelope
    assert elsewhere.seq == len(checked(store)) == 3


def test_events_are_found_in_either_order_across_pages(ledger, monkeypatch):
    monkeypatch.setattr(journal, "_PAGE", 8)
    seqs = [ledger.append(call(session="ab"[n % 2])).seq for n in range(60)]
    assert [event.seq for event in ledger.find(session="a")] == seqs[::2]
    backwards = ledger.find(after=10, through=59, newest_first=True, tool="Read")
    assert [event.seq for event in backwards] == list(range(59, 10, -1))
    with pytest.raises(KorgError, match="no event 62; the ledger ends at 61"):
        ledger.event(62)

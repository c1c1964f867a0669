import errno
from contextlib import closing

import pytest

from korg.ledger import lines
from korg.ledger.head import Head
from korg.ledger.ledger import DamagedLedger
from tests.ledger.stores import call, checked, open_ledger, stored_bytes


def add_chain(ledger, length=3):
    with ledger.batch() as batch:
        parent = None
        for n in range(length):
            parent = batch.add(call(session="a", parent=parent, source_id=f"id{n}")).seq
            batch.add(call(session="b"))


def test_a_batch_is_signed_throughout_with_one_sync_and_one_head(ledger, store, monkeypatch):
    ledger.prepare()
    done, write = [], Head.write
    monkeypatch.setattr(lines, "sync_data", lambda fd: done.append("sync"))
    monkeypatch.setattr(Head, "write", lambda *args: (done.append("head"), write(*args)))
    add_chain(ledger)
    assert done == ["sync", "head"]
    assert [event.envelope for event in ledger.find()] == checked(store)
    assert [event.parent for event in ledger.find(session="a")] == [None, 2, 4]


def test_a_source_id_is_recorded_once_within_a_batch_and_across_them(ledger):
    first = ledger.append(call(source_id="old"))
    with ledger.batch() as batch:
        seqs = [batch.add(call(source_id=name)).seq for name in ("old", "new", "new")]
    assert seqs == [first.seq, first.seq + 1, first.seq + 1]
    assert ledger.last().seq == first.seq + 1


def test_a_batch_that_cannot_be_synced_records_nothing(ledger, store, monkeypatch):
    def fail(fd):
        raise OSError(errno.ENOSPC, "No space left on device")

    ledger.prepare()
    before = stored_bytes(store)
    with monkeypatch.context() as patch:
        patch.setattr(lines, "sync_data", fail)
        with pytest.raises(OSError, match="No space"):
            add_chain(ledger)
    assert stored_bytes(store) == before
    add_chain(ledger)
    assert len(checked(store)) == 7


def test_a_crash_inside_a_batch_keeps_its_whole_lines(ledger, store):
    ledger.prepare()
    head = (store / "head.json").read_bytes()
    add_chain(ledger)
    (store / "head.json").write_bytes(head)
    ledger.path.write_bytes(b"".join(ledger.path.read_bytes().splitlines(True)[:4])[:-40])
    with closing(open_ledger(store)) as reopened:
        add_chain(reopened)
        assert [e.tag("source_id") for e in reopened.find(session="a")] == ["id0", "id1", "id2"]
    assert checked(store)[3]["event"]["event_type"] == "Gap"


def test_a_ledger_that_lost_the_end_of_a_batch_takes_no_more(ledger):
    add_chain(ledger)
    ledger.path.write_bytes(b"".join(ledger.path.read_bytes().splitlines(True)[:-1]))
    with pytest.raises(DamagedLedger):
        add_chain(ledger)

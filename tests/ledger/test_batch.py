import errno
import os
from contextlib import closing
from itertools import count

import pytest

from korg.ledger import lines
from korg.ledger.head import Head
from korg.ledger.ledger import DamagedLedger
from tests.ledger.stores import call, checked, open_ledger, stored_bytes
from tests.support.blobs import unpack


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


def add_many_with_blobs(ledger):
    with ledger.batch() as batch:
        for n in range(70):
            batch.add(call({"text": f"{n % 10} " * 1000}))


def test_a_large_batchs_blobs_and_their_names_are_synced_before_its_lines(
    ledger, store, monkeypatch
):
    ledger.prepare()
    done, rename = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: done.append(os.fstat(fd).st_ino))
    monkeypatch.setattr(os, "replace", lambda old, new: (rename(old, new), done.append(new)))
    monkeypatch.setattr(lines, "sync_data", lambda fd: done.append("lines"))
    add_many_with_blobs(ledger)
    blobs = list(store.glob("blobs/*/*"))
    assert (len(blobs), len(checked(store)), done[-1]) == (10, 71, "lines")
    for blob in blobs:
        before, after = done[: done.index(blob)], done[done.index(blob) :]
        assert blob.stat().st_ino in before
        assert {folder.stat().st_ino for folder in blob.parents[:2]} <= set(after)


@pytest.mark.parametrize(("name", "number"), [("fsync", 4), ("replace", 4), ("fsync", 14)])
def test_a_large_batch_whose_blobs_fail_records_nothing(ledger, store, name, number):
    ledger.prepare()
    calls, real = count(), getattr(os, name)

    def faulty(*args):
        if next(calls) == number:
            raise OSError(errno.EIO, "Input/output error")
        return real(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, name, faulty)
        with pytest.raises(OSError, match="Input/output"):
            add_many_with_blobs(ledger)
    assert len(checked(store)) == 1
    assert not list(store.rglob(".korg-tmp-*"))
    add_many_with_blobs(ledger)
    assert len([unpack(ledger, event.body) for event in ledger.find()]) == 71


def test_a_batch_whose_many_blobs_cannot_be_stored_records_nothing(ledger, store):
    texts = [f"{n} llamas " * 300 for n in range(40)]

    def add_all():
        with ledger.batch() as batch:
            for text in texts:
                batch.add(call({"text": text}))

    (store / "blobs").write_text("in the way")
    with pytest.raises(NotADirectoryError):
        add_all()
    (store / "blobs").unlink()
    add_all()
    assert len(checked(store)) == 1 + len(texts)
    assert [unpack(ledger, event.body)["args"]["text"] for event in ledger.find(after=1)] == texts

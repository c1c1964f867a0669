"""What a writer remembers, and has not yet indexed, must never change an answer."""

import random
import sqlite3
import time
from contextlib import closing, suppress

import pytest

from korg.ledger import journal
from korg.ledger.backlog import MOST_EVENTS
from korg.ledger.canonical import ZERO_HASH
from korg.ledger.events import STEP_STARTED, TOOL_CALL, Draft
from korg.ledger.lines import DamagedLedger
from tests.ledger.stores import call, checked, open_ledger


def index_of(store):
    return closing(sqlite3.connect(store / "cache" / "index-1.sqlite"))


def indexed(store):
    with index_of(store) as db:
        return db.execute("SELECT count(*) FROM events").fetchone()[0]


@pytest.mark.parametrize("seed", range(3))
def test_writers_that_take_turns_agree_with_the_file(store, seed):
    dice, writers = random.Random(seed), [open_ledger(store) for _ in range(3)]
    seqs, last_hash, writer = {}, {}, writers[0]
    for _ in range(200):
        writer = dice.choice(writers) if dice.random() < 0.2 else writer
        key = session, source_id = dice.choice("abc"), f"id{dice.randrange(50)}"
        match dice.randrange(12):
            case 0:
                writer.close()
            case 1:
                found = [event.seq for event in writer.find(source_id=source_id)]
                assert found == [seq for (_, name), seq in seqs.items() if name == source_id]
            case 2:
                with suppress(InterruptedError), writer.batch() as batch:
                    batch.add(call(session=session, source_id=source_id))
                    raise InterruptedError
            case _:
                parent = dice.choice([None, *(seq for k, seq in seqs.items() if k[0] == session)])
                event = writer.append(call(session=session, source_id=source_id, parent=parent))
                if key not in seqs:
                    assert event.seq == len(seqs) + 2
                    assert event.envelope["session_prev_hash"] == last_hash.get(session, ZERO_HASH)
                    last_hash[session] = event.hash
                assert seqs.setdefault(key, event.seq) == event.seq
    for writer in writers:
        assert [event.envelope for event in writer.find()] == checked(store)
        writer.close()


@pytest.mark.parametrize("seed", range(3))
def test_a_writer_answers_from_its_backlog_as_the_index_does(ledger, store, seed):
    dice, begun = random.Random(seed), []
    with closing(open_ledger(store)) as reader:
        for _ in range(40):
            fields = {"started": begun.pop(0)} if begun and dice.random() < 0.4 else {}
            kind = TOOL_CALL if fields else dice.choice([TOOL_CALL, STEP_STARTED])
            tip = ledger.append(Draft(kind, fields, dice.choice("ab")))
            begun += [tip.seq] * (kind == STEP_STARTED)
            assert [event.seq for event in ledger.open_steps()] == begun
            where = dice.choice([{}, {"session": "a"}, {"session": "b", "type": STEP_STARTED}])
            where |= {"after": dice.randrange(tip.seq), "newest_first": dice.random() < 0.5}
            found = [event.seq for event in ledger.find(**where)]
            if dice.random() < 0.3:
                assert found == [event.seq for event in reader.find(**where)]
            if dice.random() < 0.1:
                ledger.progress()


@pytest.mark.parametrize("stamp", ["written", "cannot be written"])
@pytest.mark.parametrize("noticed_by", ["same", "new"])
def test_an_edit_to_an_indexed_event_is_noticed_while_the_index_lags(
    ledger, store, stamp, noticed_by
):
    ledger.append(call({"word": "two"}))
    ledger.append(call())
    ledger.progress()
    if stamp != "written":
        (path := store / "cache" / "index-1.sqlite-stamp").unlink()
        path.mkdir()
    ledger.append(call())
    assert indexed(store) == (3 if stamp == "written" else 4)
    edit_in_place(ledger)
    with (
        closing(ledger if noticed_by == "same" else open_ledger(store)) as writer,
        pytest.raises(DamagedLedger, match="after event 1 "),
    ):
        writer.append(call())


def test_a_reader_reads_only_what_the_index_lacks(ledger, store, monkeypatch):
    for _ in range(MOST_EVENTS + 5):
        tip = ledger.append(call())
    known, after, index_lines = indexed(store), [], journal.index_lines
    assert 0 < tip.seq - known < MOST_EVENTS
    monkeypatch.setattr(
        journal, "index_lines", lambda *args: (after.append(args[3]), index_lines(*args))[1]
    )
    with closing(open_ledger(store)) as reader:
        assert (reader.last().hash, after) == (tip.hash, [known])


def test_closing_leaves_nothing_unindexed(ledger, store):
    tip = ledger.append(call())
    ledger.close()
    assert indexed(store) == tip.seq


def test_an_index_from_before_source_ids_were_kept_by_session_still_serves(ledger, store):
    first = ledger.append(call(session="a", source_id="x"))
    ledger.close()
    with index_of(store) as db:
        db.executescript(
            "DROP INDEX by_source; CREATE INDEX by_source_id ON events (source_id, session)"
        )
    with closing(open_ledger(store)) as reopened:
        assert reopened.append(call(session="a", source_id="x")).hash == first.hash
        assert reopened.last(source_id="x").hash == first.hash


def edit_in_place(ledger, ending=b""):
    # The file's change time moves in ticks.
    time.sleep(0.02)
    ledger.path.write_bytes(ledger.path.read_bytes().replace(b'"two"', b'"owt"') + ending)


def test_an_edit_that_also_adds_a_blank_line_is_not_taken_for_an_append(ledger):
    ledger.append(call({"word": "two"}))
    ledger.append(call())
    ledger.progress()
    edit_in_place(ledger, b"\n")
    with pytest.raises(DamagedLedger, match="after event 1 "):
        ledger.append(call())


def test_an_append_does_not_cover_up_an_edit_made_during_its_batch(ledger, store):
    ledger.append(call({"word": "two"}))
    ledger.append(call())
    ledger.progress()
    with ledger.batch() as batch:
        batch.add(call())
        edit_in_place(ledger)
    with closing(open_ledger(store)) as other:
        assert "after event 1 " in other.damage()


def test_looking_for_source_ids_does_not_go_through_their_session(ledger):
    with ledger.batch() as batch:
        for n in range(300):
            batch.add(call(session="a", source_id=f"id{n}"))
    ledger.progress()
    steps = []
    ledger._index._db.set_progress_handler(lambda: steps.append(1), 1)
    assert ledger.seqs("a", ["id7", "id299", "new"]) == {"id7": 9, "id299": 301}
    assert 0 < len(steps) < 300

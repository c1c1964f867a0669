import json
import os
import shutil
import sqlite3
import stat
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from korg.errors import KorgError
from korg.ledger.canonical import canonical, entry_hash, preimage
from korg.ledger.lines import DamagedLedger
from tests.ledger.stores import call, checked, open_ledger, stored_bytes


def fill(ledger):
    for word in ("one", "two", "three", "four"):
        ledger.append(call({"word": word}))
    # An edit of the same size shows in the file's change time, which moves in ticks.
    time.sleep(0.02)


def lines_become(change):
    def harm(store):
        path = store / "ledger.jsonl"
        path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))

    return harm


def head_gets(**fields):
    def harm(store):
        path = store / "head.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))

    return harm


def rehashed(line, **fields):
    event = json.loads(line) | fields
    return canonical(event | {"entry_hash": entry_hash(preimage(event))}) + b"\n"


def unsigned_next(line):
    return rehashed(line, seq_id=6, prev_hash=json.loads(line)["entry_hash"])


HARMS = {
    "end cut": lines_become(lambda lines: lines[:-2]),
    "cut inside the last line": lines_become(lambda lines: [*lines[:-1], lines[-1][:200]]),
    "start cut": lines_become(lambda lines: lines[2:]),
    "line removed": lines_become(lambda lines: lines[:2] + lines[3:]),
    "line repeated": lines_become(lambda lines: [*lines, lines[-1]]),
    "same size edit": lines_become(lambda lines: [x.replace(b'"two"', b'"owt"') for x in lines]),
    "longer edit": lines_become(lambda lines: [x.replace(b'"two"', b'"twenty"') for x in lines]),
    "rehashed edit": lines_become(lambda lines: [*lines[:-1], rehashed(lines[-1], event={})]),
    "unsigned line added": lines_become(lambda lines: [*lines, unsigned_next(lines[-1])]),
    "text added": lines_become(lambda lines: [*lines, b"hello\n"]),
    "emptied": lines_become(lambda lines: []),
    "deleted": lambda store: (store / "ledger.jsonl").unlink(),
    "head deleted": lambda store: (store / "head.json").unlink(),
    "head emptied": lambda store: (store / "head.json").write_bytes(b""),
    "head not text": lambda store: (store / "head.json").write_bytes(b'{"sig":"\xff"}'),
    "head with a wrong signature": head_gets(sig="0" * 128),
    "head of another ledger": head_gets(ledger_id="other"),
    "head moved back": head_gets(seq=3),
    "head far ahead": head_gets(seq=10**30),
}


@pytest.mark.parametrize("writer", ["same", "new", "without cache"])
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_ledger_refuses_appends_and_stays_as_it_is(ledger, store, harm, writer):
    fill(ledger)
    HARMS[harm](store)
    before = stored_bytes(store)
    if writer == "without cache":
        shutil.rmtree(store / "cache")
    if writer != "same":
        ledger = open_ledger(store)
    for _ in range(2):
        with pytest.raises(DamagedLedger, match="is damaged") as refusal:
            ledger.append(call({"text": "x" * 2000}))
    assert "korg projects detach" in refusal.value.hint
    assert ledger.damage()
    assert stored_bytes(store) == before


def test_events_before_the_damage_stay_readable_and_a_backup_mends_it(ledger, store):
    fill(ledger)
    backup = ledger.path.read_bytes()
    HARMS["longer edit"](store)
    assert [event.seq for event in ledger.find()] == [1, 2]
    with pytest.raises(DamagedLedger):
        ledger.event(3)
    ledger.path.write_bytes(backup)
    assert ledger.append(call()).seq == len(checked(store)) == 6


def test_a_lagging_head_is_accepted_and_brought_up_to_date(ledger, store):
    ledger.append(call())
    old = (store / "head.json").read_bytes()
    fill(ledger)
    (store / "head.json").write_bytes(old)
    assert ledger.damage() is None
    assert ledger.prepare().seq == ledger.extent()[1].seq == 6
    assert ledger.append(call()).seq == len(checked(store))


def test_a_new_key_is_an_event(ledger, store):
    old = ledger.append(call()).signer
    (store.parent / "issuer.ed25519").unlink()
    new = open_ledger(store).append(call()).signer
    change = checked(store)[2]["event"]
    assert (change["event_type"], change["previous"], change["signer"]) == (
        "SignerChanged",
        old,
        new,
    )
    assert old != new


def test_a_key_of_the_wrong_length_is_refused_and_kept(ledger, store):
    ledger.append(call())
    (store.parent / "issuer.ed25519").write_bytes(b"short")
    before = stored_bytes(store.parent)
    with pytest.raises(KorgError, match="5 bytes, not 32"):
        open_ledger(store).append(call())
    assert stored_bytes(store.parent) == before


def shift_offsets(index):
    with closing(sqlite3.connect(index)) as db, db:
        db.execute("UPDATE events SET offset = offset + 7")


@pytest.mark.parametrize(
    "harm",
    [
        lambda index: shutil.rmtree(index.parent),
        lambda index: index.write_bytes(b"junk" * 5000),
        lambda index: index.write_bytes(index.read_bytes()[:5000]),
        shift_offsets,
    ],
    ids=["deleted", "junk", "cut", "wrong"],
)
def test_a_lost_or_corrupt_cache_costs_only_time(ledger, store, harm):
    first = ledger.append(call(session="a", source_id="x"))
    fill(ledger)
    ledger.close()
    harm(store / "cache" / "index-1.sqlite")
    reopened = open_ledger(store)
    assert reopened.append(call(session="a", source_id="x")).hash == first.hash
    assert reopened.append(call(session="a")).seq == len(checked(store)) == 7


def test_a_cache_may_be_deleted_under_running_writers(ledger, store):
    fill(ledger)
    shutil.rmtree(store / "cache")
    other = open_ledger(store)
    for writer in (other, ledger, ledger, other, ledger):
        writer.append(call(session="a"))
    assert len(list(ledger.find())) == len(list(other.find())) == len(checked(store)) == 10


@contextmanager
def unprivileged():
    """Permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_store_can_be_read_and_refuses_appends():
    with tempfile.TemporaryDirectory() as home:
        store = Path(home, "store")
        store.mkdir()
        with closing(open_ledger(store)) as ledger:
            fill(ledger)
        for path in (Path(home), *Path(home).rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        before = stored_bytes(store)
        with unprivileged(), closing(open_ledger(store)) as ledger:
            assert [event.seq for event in ledger.find()] == [1, 2, 3, 4, 5]
            with pytest.raises(PermissionError):
                ledger.append(call())
        assert stored_bytes(store) == before


def test_the_store_and_the_key_are_for_their_owner_alone(ledger, store):
    umask = os.umask(0)
    try:
        ledger.append(call({"text": "x" * 2000}))
    finally:
        os.umask(umask)
    for path in store.parent.rglob("*"):
        if path.parent.name != "cache":
            assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path

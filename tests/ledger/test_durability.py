import errno
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from korg.ledger import lines
from tests.ledger.stores import call, checked, open_ledger
from tests.support.blobs import unpack

WRITER = """
import os, sys
from pathlib import Path
from tests.ledger.stores import call, open_ledger
ledger = open_ledger(Path(sys.argv[1]))
for n in range(int(sys.argv[2])):
    text = f"{os.getpid()} {n} " * (200 if n % 5 == 0 else 1)
    print(ledger.append(call({"text": text}, session=f"s{n % 3}")).hash, flush=True)
"""
WRITES = ("write", "fsync", "replace", "link", "mkdir")


def writer(store, events):
    command = [sys.executable, "-c", WRITER, str(store), str(events)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)


def hashes(store):
    return [event["entry_hash"] for event in checked(store)]


def test_processes_and_threads_share_one_gapless_chain(ledger, store):
    writers = [writer(store, 40) for _ in range(4)]
    acknowledged = [writers[0].stdout.readline().decode().strip()]
    with ThreadPoolExecutor(4) as pool:
        events = pool.map(
            lambda n: (ledger if n % 2 else open_ledger(store)).append(call()), range(80)
        )
        acknowledged += [event.hash for event in events]
    for process in writers:
        with process:
            acknowledged += process.stdout.read().decode().split()
        assert process.returncode == 0
    assert len(acknowledged) == 240
    assert sorted(hashes(store)[1:]) == sorted(acknowledged)
    assert [event.hash for event in ledger.find()] == hashes(store)


def test_a_killed_writer_loses_no_acknowledged_event(ledger, store):
    dice, acknowledged = random.Random(1), set()
    for _ in range(8):
        with writer(store, 10**6) as process:
            output = process.stdout.readline()
            time.sleep(dice.uniform(0, 0.03))
            process.kill()
            acknowledged.update((output + process.stdout.read()).decode().split("\n")[:-1])
    ledger.append(call())
    assert len(acknowledged) >= 8
    assert acknowledged <= set(hashes(store))
    assert all(unpack(ledger, event.body) for event in ledger.find())


def fail_write(patch, number):
    """Make the write with that number fail, halfway if it can. The list then names it."""
    calls, failed = count(), []

    def faulty(name, real):
        def run(*args, **options):
            if next(calls) != number:
                return real(*args, **options)
            failed.append(name)
            if name == "write" and b"seq_id" in args[1]:
                real(args[0], args[1][:100])
            raise OSError(errno.ENOSPC, "No space left on device")

        return run

    for name in WRITES:
        patch.setattr(os, name, faulty(name, getattr(os, name)))
    patch.setattr(lines, "sync_data", faulty("sync_data", lines.sync_data))
    return failed


@pytest.mark.parametrize("state", ["new", "used", "torn"])
def test_a_failure_at_any_write_loses_nothing_and_invents_nothing(tmp_path, state):
    seen = set()
    for number in count():
        store = tmp_path / str(number) / "store"
        store.mkdir(parents=True)
        ledger = open_ledger(store)
        acknowledged = [] if state == "new" else [ledger.append(call()).hash]
        if state == "torn":
            with open(ledger.path, "ab") as file:
                file.write(b'{"torn')
        with pytest.MonkeyPatch.context() as patch:
            failed = fail_write(patch, number)
            try:
                acknowledged.append(ledger.append(call({"text": "x" * 2000})).hash)
            except OSError:
                assert failed
        acknowledged.append(ledger.append(call()).hash)
        assert [event.hash for event in ledger.find(tool="Read")] == acknowledged
        assert hashes(store)[-1] == acknowledged[-1]
        assert len(list(ledger.find(type="Gap"))) == (state == "torn")
        assert all(unpack(ledger, event.body) for event in ledger.find())
        assert not list(store.parent.rglob(".korg-tmp-*"))
        ledger.close()
        if not failed:
            break
        seen.update(failed)
    assert seen >= {"write", "fsync", "replace", "mkdir", "sync_data"}


def test_blobs_reach_the_disk_before_the_line_and_the_line_before_the_head(
    ledger, store, monkeypatch
):
    ledger.append(call())
    head, synced, sync = (store / "head.json").read_bytes(), [], os.fsync

    def spy(fd):
        sync(fd)
        synced.append(os.fstat(fd).st_ino)
        assert (store / "head.json").read_bytes() == head

    monkeypatch.setattr(os, "fsync", spy)
    monkeypatch.setattr(lines, "sync_data", spy)
    ledger.append(call({"text": "x" * 2000}))
    blob = next(store.glob("blobs/*/*"))
    assert synced[-3:] == [path.stat().st_ino for path in (blob, blob.parent, ledger.path)]


@pytest.mark.parametrize("torn", [b'{"entry_hash":"ab', b"\0" * 4096, b"\xff\xfe"])
def test_a_torn_line_is_set_aside_and_noted(ledger, store, torn):
    kept = ledger.append(call())
    ledger.path.write_bytes(ledger.path.read_bytes() + torn)
    assert ledger.last().hash == kept.hash
    assert ledger.path.read_bytes().endswith(torn)
    ledger.append(call())
    note = checked(store)[2]["event"]
    assert (note["event_type"], ledger.last().seq) == ("Gap", 4)
    assert "torn-after-2" in note["reason"]
    assert (store / "torn-after-2").read_bytes() == torn


def test_a_torn_first_line_is_set_aside_too(ledger, store):
    ledger.path.write_bytes(b'{"entry')
    ledger.append(call())
    types = [event["event"]["event_type"] for event in checked(store)]
    assert types == ["LedgerCreated", "Gap", "AgentToolCall"]


def test_a_whole_last_line_without_its_newline_is_kept(ledger, store):
    kept = ledger.append(call())
    ledger.path.write_bytes(ledger.path.read_bytes().rstrip())
    added = ledger.append(call())
    assert [event.hash for event in ledger.find(after=1)] == [kept.hash, added.hash]
    assert len(checked(store)) == 3

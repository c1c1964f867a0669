import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict, astuple
from pathlib import Path
from types import SimpleNamespace

import pytest

from korg.cli import gc as command
from korg.errors import KorgError, Refusal
from korg.history.events import Actor, CheckpointCreated, CheckpointDeleted, Forgotten
from korg.history.project.stores import open_project
from korg.history.proof.verification import verify_project
from korg.history.read.dropped import require_snapshot
from korg.history.read.states import snapshot_of
from korg.history.record import upkeep
from korg.history.record.calls import EventContext
from korg.history.storage import gc
from korg.history.storage.gc import collect, estimate
from korg.history.storage.retention import plan_drop
from korg.home import user_config_dir
from korg.ledger.events import RESTORE_STARTED, Draft
from korg.settings import Settings, StoreSettings
from korg.workspace.objects.formats import EMPTY_TREE, FILE, FOLDER, object_id
from korg.workspace.objects.packing import Repacking
from korg.workspace.objects.store import Store
from tests.history.recordings import PRELUDE, SHELL, rewind_to, session, step
from tests.support.blobs import put_blob, unpack
from tests.support.folders import write
from tests.support.histories import record_raw


def text(n):
    return random.Random(n).randbytes(10_000).hex()


def blob(n):
    return object_id("blob", text(n).encode())


def record(folder, versions=range(4)):
    with session(folder) as recorder:
        return [step(recorder, {"src/a.txt": text(n)}) for n in versions]


@pytest.fixture
def steps(folder):
    return record(folder)


@pytest.fixture
def project(folder, steps):
    with open_project(folder) as project:
        yield project


def everything_old(project):
    time.sleep(0.003)
    return plan_drop(project, 0.001, Actor.CLI)


def has(project, oid):
    return project.store.reader().has(oid)


def read_whole(project, events):
    store = Store(project.store.path)
    for tree in {tree for e in events if e.snapshot for tree in astuple(snapshot_of(e))}:
        for _, entry in store.walk(tree):
            store.read(entry.oid, "tree" if entry.mode == FOLDER else "blob")


def loose(project, oid):
    return Path(project.store.reader().loose_path(oid))


def after_the_first_copy(monkeypatch, act):
    real, pending = Repacking.copy, [act]

    def copy(self, oids):
        damaged = real(self, oids)
        while pending:
            pending.pop()()
        return damaged

    monkeypatch.setattr(Repacking, "copy", copy)


def test_gc_keeps_every_snapshot_and_sweeps_what_crashes_left(project, steps, folder):
    stray, orphan = project.store.write_blob(b"stray"), put_blob(project.ledger, b"orphan")
    litter = ["worktrees/dead/trees/a/f", "running/dead", "blobs/00/.korg-tmp-0"]
    litter += [f"snapshots.git/{n}" for n in ("staging/0", "packing/0/p", "objects/pack/p.idx")]
    for name in litter:
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text("x")
    done = collect(project)
    assert (done.problems, done.seq, done.bytes_after < done.bytes_before) == ([], None, True)
    assert [name for name in litter if (project.path / name).exists()] == []
    assert not has(project, stray)
    assert not project.ledger.blobs.path(orphan).exists()
    assert len(project.store.inventory()) == 2
    read_whole(project, project.ledger.find())
    with session(folder) as recorder:
        rewind_to(recorder, steps[0].seq)
    assert (folder / "src/a.txt").read_text() == text(0)


def test_an_id_anywhere_in_any_event_keeps_its_tree(project):
    oids = [project.store.write_blob(name) for name in (b"inline", b"in a blob")]
    first, second = (project.store.edited(EMPTY_TREE, {"d/f": (FILE, oid)}) for oid in oids)
    fields = {"job": {"trees": [first]}, "long": [{"tree": second}, *range(999)]}
    event = project.ledger.append(Draft("NotYetInvented", fields))
    assert second not in json.dumps(event.body)
    assert collect(project).problems == []
    assert all(has(project, oid) for oid in oids)
    assert unpack(project.ledger, event.body["long"]) == fields["long"]


def test_an_event_that_does_not_decode_keeps_its_objects_and_stops_a_drop(project):
    oid = project.store.write_blob(b"pinned")
    pins = {"tree": project.store.edited(EMPTY_TREE, {"f": (FILE, oid)}), "meta": 7}
    project.ledger.append(Draft(CheckpointCreated.TYPE, {"name": "odd", "pins": pins}))
    assert collect(project).problems == []
    assert has(project, oid)
    with pytest.raises(KorgError, match="not a valid CheckpointCreated"):
        everything_old(project)


def test_what_a_running_session_has_not_named_yet_stays_until_it_ends(project, folder):
    with session(folder) as recorder:
        scratch = project.path / "worktrees" / recorder.session
        scratch.mkdir(parents=True)
        unnamed = recorder.project.store.write_blob(b"merged")
        collect(project)
        assert has(project, unnamed)
        assert scratch.exists()
    collect(project)
    assert not has(project, unnamed)


def test_old_content_that_comes_back_while_gc_packs_is_kept(project, folder, monkeypatch):
    late = []
    after_the_first_copy(monkeypatch, lambda: late.extend(record(folder, [0])))
    assert collect(project, everything_old(project)).snapshots_dropped
    read_whole(project, late)
    assert not has(project, blob(1))


def test_a_drop_is_recorded_and_explains_itself(project, steps, folder):
    guess = estimate(project, drop := everything_old(project))
    assert has(project, blob(0))
    done = collect(project, drop)
    assert done.snapshots_dropped == guess.snapshots_dropped == 4
    assert abs(done.bytes_after - guess.bytes_after) < (done.bytes_before - done.bytes_after) / 2
    assert [has(project, blob(n)) for n in range(4)] == [False, False, False, True]
    assert verify_project(project).valid
    with pytest.raises(Refusal, match=rf"dropped by `korg gc` \(event {done.seq}\)"):
        require_snapshot(project, steps[0].seq, snapshot_of(steps[0]))
    assert everything_old(project) is None
    assert collect(project).problems == []
    read_whole(project, [steps[3], *record(folder, [0])])
    require_snapshot(project, steps[0].seq, snapshot_of(steps[0]))


def test_a_checkpoint_stays_until_it_is_deleted(project, steps):
    pins = {"name": "good", "target_seq_id": steps[1].seq, "pins": steps[1].snapshot}
    project.ledger.append(Draft(CheckpointCreated.TYPE, pins))
    collect(project, everything_old(project))
    read_whole(project, [steps[1]])
    project.ledger.append(CheckpointDeleted("good", steps[1].seq).to_draft())
    collect(project, everything_old(project))
    assert not has(project, blob(1))
    read_whole(project, [steps[3]])


def test_a_running_session_an_open_step_and_an_interrupted_restore_stay(project, steps, folder):
    with session(folder) as hook:
        opened = hook.start(SHELL, lapses_after=600).start
    record(folder, [4])
    with session(folder) as running:
        own = [step(running, {"src/a.txt": text(n)}) for n in (5, 6)]
        with session(folder) as crashed:
            ends = {"before": asdict(crashed.folder.snapshot()), "target": steps[1].snapshot}
            record_raw(crashed, RESTORE_STARTED, ends, EventContext())
        assert collect(project, everything_old(project)).snapshots_dropped
    collect(project)
    read_whole(project, [opened, steps[1], *own])
    assert not has(project, blob(0))


@pytest.mark.parametrize("harm", ["missing tree", "damaged blob", "damaged index"])
def test_damage_is_reported_and_nothing_is_erased(project, steps, folder, harm):
    if harm == "missing tree":
        loose(project, steps[3].snapshot["tree"]).unlink()
    elif harm == "damaged blob":
        loose(project, blob(3)).write_bytes(b"rot")
    else:
        (project.store.path / "objects/pack/pack-0.pack").write_bytes(b"PACK")
    stray, tip = project.store.write_blob(b"stray"), project.ledger.last().seq
    done = collect(project, everything_old(project))
    assert (len(done.problems), done.snapshots_dropped, project.ledger.last().seq) == (1, 0, tip)
    assert all(has(project, oid) for oid in (stray, *map(blob, range(4))))
    read_whole(project, steps[:3])


def test_a_ledger_that_lost_its_end_stops_gc(project):
    lines = project.ledger.path.read_bytes().splitlines(keepends=True)
    project.ledger.path.write_bytes(b"".join(lines[:3]))
    before = project.store.inventory()
    with pytest.raises(KorgError, match="damaged"):
        collect(project)
    assert project.store.inventory() == before


def test_a_forgotten_version_is_no_damage_and_is_kept_once_recorded_again(project, steps, folder):
    project.ledger.append(Draft(Forgotten.TYPE, {"objects": [blob(1)], "blobs": []}))
    loose(project, blob(1)).unlink()
    assert collect(project).problems == []
    with pytest.raises(Refusal, match="korg forget"):
        require_snapshot(project, steps[1].seq, snapshot_of(steps[1]))
    record(folder, [1, 2])
    collect(project)
    assert has(project, blob(1))


def test_without_room_for_a_pack_only_garbage_goes(project, steps, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert not collect(project, everything_old(project)).packed
    assert not has(project, blob(0))
    assert loose(project, blob(3)).exists()
    read_whole(project, steps[3:])


def test_a_kill_at_any_write_loses_nothing(project, steps, folder, tmp_path):
    collect(project)
    steps += record(folder, [4])
    project.ledger.close()
    shutil.copytree(project.path, tmp_path / "saved")
    for number in range(1, 99):
        if (child := os.fork()) == 0:
            gc_killed_at(folder, number)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with open_project(folder) as left:
            dropped = left.ledger.last().seq > steps[-1].seq
            read_whole(left, steps[-1:] if dropped else steps)
            assert estimate(left).problems == []
        if code != -signal.SIGKILL:
            break
        shutil.rmtree(project.path)
        shutil.copytree(tmp_path / "saved", project.path)
    assert (code, dropped, number > 10) == (0, True, True)


def gc_killed_at(folder, number):
    calls = []

    def fatal(real):
        def counted(*args, **options):
            calls.append(real)
            if len(calls) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*args, **options)

        return counted

    try:
        for name in ("rename", "replace", "unlink", "fsync"):
            setattr(os, name, fatal(getattr(os, name)))
        with open_project(folder) as project:
            collect(project, everything_old(project))
        os._exit(0)
    finally:
        os._exit(1)


def test_another_process_records_and_reads_while_gc_runs(project, folder):
    script = """
with session(folder) as recorder:
    store, seen = recorder.project.store, []
    for n in range(25):
        unnamed = store.write_blob(b"unnamed %d" % n)
        seen.append((step(recorder, {"b": str(n % 7)}).snapshot["tree"], str(n % 7).encode()))
        assert store.reader().has(unnamed) or store.read_blob(unnamed)
        assert all(store.read_file(tree, "b") == data for tree, data in seen)
        sys.stdin.read(1)
"""
    command, top = [sys.executable, "-c", PRELUDE + script, folder], Path(__file__).parents[3]
    tip = project.ledger.last().seq
    with subprocess.Popen(command, cwd=top, stdin=subprocess.PIPE, bufsize=0) as writer:
        while writer.poll() is None and project.ledger.last().seq == tip:
            time.sleep(0.02)
        for _ in range(8):
            writer.stdin.write(b"...")
            assert collect(project, everything_old(project)).problems == []
    assert writer.returncode == 0
    read_whole(project, project.ledger.find(after=tip))
    assert verify_project(project).valid


def test_a_grown_store_is_packed_in_the_background_and_a_small_one_is_not(project, monkeypatch):
    started = project.path / "cache/gc-started"
    upkeep.after_recording(project, Settings(store=StoreSettings(keep_days=1)))
    assert not started.exists()
    texts = (data for n in range(99_999) if object_id("blob", data := b"%d" % n)[:2] == "17")
    for _ in range(16):
        project.store.write_blob(next(texts))
    processes, real = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: processes.append(real(*a, **k)) or processes[-1]
    )
    # At the lowest priority it could wait long for a busy machine.
    monkeypatch.setattr(os, "setpriority", lambda *_: None)
    upkeep.after_recording(project, Settings())
    upkeep.after_recording(project, Settings())
    assert [process.wait() for process in processes] == [0]
    assert len(project.store.inventory()) == 2


def test_the_command_previews_asks_for_a_yes_and_passes_over_damage(project, korg, tmp_path):
    (tmp_path / "other").mkdir()
    record(tmp_path / "other", [0])
    with open_project(tmp_path / "other") as other:
        other.ledger.path.write_text("rot\n")
    old, files = ("--older-than", "0.001s"), project.store.inventory()
    assert "--yes" in korg("gc", *old, code=1).stderr
    assert "no unit" in korg("gc", "--older-than", "30", "--yes", code=2).stderr
    assert "minutes or months" in korg("gc", "--older-than", "6M", "--yes", code=2).stderr
    assert "30d" in korg("gc", "--older-than", "4w", "--yes", code=2).stderr
    shown = korg("gc", "--all", *old, "--dry-run", code=1).stdout
    assert all(words in shown for words in ("would drop 4 snapshots", "estimate", "damaged"))
    assert project.store.inventory() == files
    done = json.loads(korg("gc", "--all", *old, "--yes", "--json", code=1).stdout)
    by_name = {outcome["name"]: outcome for outcome in done["projects"]}
    assert by_name[project.name]["snapshots_dropped"] == 4
    assert by_name[other.name]["problems"]
    assert done["bytes_freed"] > 0


def test_keep_days_drops_what_is_older_without_asking(project, steps, monkeypatch):
    write(user_config_dir(), {"korg.toml": "[store]\nkeep_days = 2\n"})
    now = time.time()
    for days, dropped in ((1, 0), (3, 4)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        assert upkeep._is_gc_due(project, 2) == bool(dropped)
        _, done = command._collect_one(project.path, None, False, False)
        assert done.snapshots_dropped == dropped
    assert project.ledger.last().body["by"] == "keep_days"
    assert not has(project, blob(0))
    read_whole(project, steps[3:])


def test_by_default_nothing_is_dropped_however_old(project, steps, monkeypatch):
    later = time.time() + 10 * 365 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert command._collect_one(project.path, None, False, False)[1].snapshots_dropped == 0
    read_whole(project, steps)


def test_a_large_pack_is_left_alone_until_it_holds_garbage(project, folder, monkeypatch):
    monkeypatch.setattr(gc, "_SETTLED_BYTES", 50_000)
    record(folder, range(10, 20))
    collect(project)
    (large,) = project.store.path.glob("objects/pack/*.pack")
    (last,) = record(folder, [4])
    collect(project)
    assert large.exists()
    assert len(project.store.inventory()) == 4
    collect(project, everything_old(project))
    assert not large.exists()
    read_whole(project, [last])

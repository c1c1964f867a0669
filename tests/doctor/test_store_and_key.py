import json
import shlex
import shutil
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from korg.doctor import store as checks
from korg.ledger.keys import key_path
from korg.workspace.objects.formats import object_id
from tests.cli.test_rewind import DIES_BEFORE_B
from tests.support.folders import contents, write
from tests.support.histories import edit, json_of, session


def test_outside_a_project_it_passes_and_creates_nothing(korg, folder, home):
    shown = korg("doctor").stdout
    assert "(not recorded)" in shown
    assert shown.endswith("Nothing is broken; 1 warning.\n")
    assert contents(home) == contents(folder) == {}


def test_a_sound_project_passes_and_only_caches_change(korg, store, folder, home):
    def kept():
        return {path: data for path, data in contents(home).items() if "/cache" not in path}

    before = kept(), contents(folder)
    report = json_of(korg, "doctor")
    assert report["ok"]
    assert [each["area"] for each in report["checks"] if each["state"] != "ok"] == ["sandbox"]
    passed = {each["check"] for each in report["checks"]}
    assert passed >= {"projects", "writable", "space", "chain", "snapshot", "restore", "pause"}
    assert passed >= {"file", "signer", "faults", "resident"}
    assert (kept(), contents(folder)) == before


def test_what_is_broken_exits_1_with_its_mend(korg, store):
    key_path().chmod(0o644)
    assert f"mend: Run `chmod 600 {key_path()}`" in korg("doctor", code=1).stdout
    assert json_of(korg, "doctor", code=1)["ok"] is False


def test_a_store_that_cannot_be_written(found, store):
    shutil.rmtree(store / "blobs", ignore_errors=True)
    (store / "blobs").touch()
    assert "blobs: Not a directory" in found("store writable", "broken")


def test_a_home_that_cannot_be_made(found, home):
    (home / ".korg").touch()
    assert "KORG_HOME" in found("store writable", "broken")


def test_a_damaged_record(found, store):
    (store / "project.json").write_text("{")
    assert f"korg projects attach {store.name}" in found("store projects", "broken")


def test_a_store_of_a_newer_korg(found, store):
    record = json.loads((store / "project.json").read_text())
    (store / "project.json").write_text(json.dumps(record | {"format_version": 99}))
    assert "Upgrade korg" in found("store chain", "broken")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda lines: [line.replace(b"a.py", b"b.py") for line in lines], "fails its hash"),
        (lambda lines: lines[:-1], "its signed head names"),
        (lambda lines: [], "its signed head names"),
    ],
)
@pytest.mark.parametrize("verified", [100, 1])
def test_an_edited_or_cut_ledger(found, store, monkeypatch, damage, said, verified):
    monkeypatch.setattr(checks, "VERIFIED_EVENTS", verified)
    assert ("checks all 4 events" in found("store chain", "ok")) == (verified == 1)
    path = store / "ledger.jsonl"
    path.write_bytes(b"".join(damage(path.read_bytes().splitlines(keepends=True))))
    assert said in found("store chain", "broken")


def test_a_wrong_signature_below_the_head(found, store):
    path = store / "ledger.jsonl"
    first, second = (json.loads(line)["event_sig"] for line in path.read_text().splitlines()[:2])
    path.write_text(path.read_text().replace(second, first))
    assert "sig" in found("store chain", "broken")


@pytest.mark.parametrize("left", [None, zlib.compress(b"blob 4\0two\n")])
def test_a_lost_or_damaged_object_and_its_mend(found, korg, store, left):
    oid = object_id("blob", b"one\n")
    path = store / "snapshots.git/objects" / oid[:2] / oid[2:]
    path.unlink()
    if left:
        path.write_bytes(left)
    assert ("src/a.py" if left else oid[:12]) in found("store snapshot", "broken")
    (store / "cache/scan").unlink()
    korg("exec", "--", "true")
    found("store snapshot", "ok")


@pytest.mark.parametrize("gone", ["snapshots.git", "snapshots.git/objects"])
def test_a_deleted_snapshot_store_is_one_finding_and_its_mend_works(korg, store, folder, gone):
    if gone.endswith("objects"):
        korg("exec", "--", "sh", "-c", "kill -9 $PPID", code=-signal.SIGKILL)
    shutil.rmtree(store / gone)
    write(folder, {"src/a.py": "edited since\n"})
    checks = json_of(korg, "doctor", code=1)["checks"]
    [mend] = [each["mend"] for each in checks if each["state"] == "broken"]
    Path(shlex.split(mend.split("`")[1])[-1]).mkdir(parents=True)
    (store / "cache/scan").unlink()
    korg("exec", "--", "sh", "-c", "echo two > src/a.py")
    korg("doctor")
    assert "is unknown" in korg("log", "--all").stdout
    korg("undo", str(len((store / "ledger.jsonl").read_bytes().splitlines())))
    assert (folder / "src/a.py").read_text() == "edited since\n"


def test_an_interrupted_rewind(found, korg, folder):
    write(folder, {"a": "old", "b": "old"})
    with session(folder) as recorder:
        step = edit(recorder, {"a": "new", "b": "new"})
    command = [sys.executable, "-c", DIES_BEFORE_B, "rewind", "--before", str(step.seq)]
    assert subprocess.run(command, cwd=folder, input=b"").returncode == -signal.SIGKILL
    assert "korg rewind --continue" in found("store restore", "broken")
    korg("rewind", "--continue")
    found("store restore", "ok")


def test_too_little_space_and_the_pause_that_it_causes(found, store, folder, configure):
    configure("[store]\nmin_free_mb = 1000000000\n")
    assert "min_free_mb" in found("store space", "broken")
    with session(folder) as recorder:
        edit(recorder, {"b": "two"})
    configure("")
    assert "Snapshots stopped" in found("store pause", "broken")
    with session(folder) as recorder:
        edit(recorder, {"c": "three"})
    found("store pause", "ok")


@pytest.mark.parametrize(("limit", "state"), [("warn_mb", "warning"), ("max_mb", "broken")])
def test_a_large_store(found, store, configure, limit, state):
    configure(f"[store]\n{limit} = 1\n")
    found("store space", "ok")
    (store / "ballast").write_bytes(bytes(2**20))
    assert limit in found("store space", state)


def test_a_key_that_is_lost_replaced_or_cut(found, store, folder, korg):
    lost = korg("seal", "key").stdout.strip()
    key_path().unlink()
    assert "is missing" in found("key file", "broken")
    assert not key_path().exists()
    key_path().touch(mode=0o600)
    assert "0 bytes" in found("key file", "broken")
    key_path().write_bytes(bytes(range(32)))
    assert "Another key" in found("key signer", "broken")
    with session(folder) as recorder:
        edit(recorder, {"b": ""})
    found("key signer", "broken")
    korg("seal", "key", "--accept", lost)
    found("key signer", "ok")


def test_a_cause_that_stops_many_checks_is_shown_once(korg, store):
    (store / "ledger.jsonl").unlink()
    (store / "ledger.jsonl").mkdir()
    checks = json.loads(korg("doctor", "--json", code=1).stdout)["checks"]
    causes = [each["detail"] for each in checks if each["state"] == "broken"]
    assert len(set(causes)) < len(causes)
    shown = korg("doctor", code=1).stdout
    assert [shown.count(cause) for cause in causes] == [1] * len(causes)

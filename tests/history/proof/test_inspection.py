"""`korg verify --deep` finds every lost blob and object, and takes nothing else for damage."""

import errno
import json
import os
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from korg.history.events import Actor, Candidate
from korg.history.project.stores import open_project
from korg.history.proof.inspection import inspect_store
from korg.history.proof.verification import verify_project
from korg.history.restore.checkpoints import create_checkpoint
from korg.history.storage.erasing import forget
from korg.history.storage.gc import collect
from korg.history.storage.leaks import leak_of_text
from korg.history.storage.retention import plan_drop
from korg.workspace.objects.database import Reader
from korg.workspace.objects.formats import EMPTY_TREE, FILE, object_id
from tests.history.recordings import SHELL, session, step


def deep(project):
    verdict = verify_project(project)
    inspect_store(project, verdict)
    return verdict


def oid(text):
    return object_id("blob", text.encode())


def loose(project, name):
    return Path(project.store.reader().loose_path(name))


def drop_all(project):
    time.sleep(0.003)
    return collect(project, plan_drop(project, 0.001, Actor.CLI))


@pytest.fixture
def events(folder):
    with session(folder) as recorder:
        store = recorder.project.store
        first = step(recorder, {"src/a.py": "one", ".gitignore": ".env\n", ".env": "KEY=1"})
        second = step(recorder, {"src/a.py": "two"})
        output = recorder.call(SHELL, {"output": "plumtreeorchard " * 300})
        tree = store.edited(EMPTY_TREE, {"new.py": (FILE, store.write_blob(b"proposed"))})
        candidate = recorder.record(Candidate(EMPTY_TREE, tree, [], "passed"))
        step(recorder, {"src/a.py": "three"})
    return {"first": first, "second": second, "output": output, "candidate": candidate}


@pytest.fixture
def project(folder, events):
    with open_project(folder) as project:
        yield project


def test_each_object_and_blob_is_read_once_and_its_loss_or_damage_is_found(project, monkeypatch):
    objects = sorted(project.store.path.glob("objects/??/*"))
    files = {path.parent.name + path.name: path for path in objects}
    files.pop(EMPTY_TREE, None)
    reads, read = Counter(), Reader.open
    with monkeypatch.context() as patch:
        patch.setattr(
            Reader, "open", lambda self, name: (reads.update([name]), read(self, name))[1]
        )
        verdict = deep(project)
    assert verdict.valid
    assert (verdict.store["objects"], verdict.store["blobs"]) == (len(files), 1)
    assert reads == Counter(files.keys())
    for name, path in (files | {p.name: p for p in project.path.glob("blobs/??/*")}).items():
        whole = path.read_bytes()
        for state in ("missing", "damaged"):
            path.unlink() if state == "missing" else path.write_bytes(whole[:-5])
            verdict = deep(project)
            assert not verdict.valid
            assert [(loss["id"], loss["state"]) for loss in verdict.store["losses"]] == [
                (name, state)
            ]
        path.write_bytes(whole)


def test_the_command_names_the_first_event_and_path_and_its_remedy_works(project, events, korg):
    assert "match their hashes" in korg("verify", "--deep").stdout
    for text in ("one", "KEY=1", "proposed"):
        loose(project, oid(text)).unlink()
    loose(project, oid("two")).write_bytes(b"rot")
    assert json.loads(korg("verify", "--json").stdout)["store_ok"] is None
    result = json.loads(korg("verify", "--deep", "--json", code=1).stdout)
    assert (result["valid"], result["chain_ok"], result["store_ok"]) == (False, True, False)
    assert [(loss["seq"], loss["field"], loss["path"]) for loss in result["store"]["losses"]] == [
        (events["first"].seq, "after.tree", "src/a.py"),
        (events["first"].seq, "after.private", "files/.env"),
        (events["second"].seq, "after.tree", "src/a.py"),
        (events["candidate"].seq, "tree", "new.py"),
    ]
    printed = korg("verify", "--deep", code=1).stdout
    assert f"src/a.py in after.tree: file {oid('two')} is damaged" in printed
    assert "save a copy" in printed
    with session(project.root) as recorder:
        step(recorder, {"w": "one", "x": "KEY=1", "y": "proposed", "z": "two"})
    assert deep(project).valid


def test_a_damaged_pack_and_a_deleted_store_are_found_and_a_backup_mends_them(project, tmp_path):
    objects = project.store.path / "objects"
    backup = shutil.copytree(objects, tmp_path / "backup")
    collect(project)
    assert deep(project).valid
    (pack,) = project.store.path.glob("objects/pack/*.pack")
    data = pack.read_bytes()
    pack.unlink()
    pack.write_bytes(data[:20] + bytes(len(data) - 40) + data[-20:])
    assert {loss["state"] for loss in deep(project).store["losses"]} == {"damaged"}
    shutil.copytree(backup, objects, dirs_exist_ok=True)
    assert deep(project).valid
    shutil.rmtree(project.store.path)
    assert {loss["state"] for loss in deep(project).store["losses"]} == {"missing"}


def test_what_was_dropped_or_forgotten_is_counted_apart_and_a_pin_is_still_checked(
    project, events, korg
):
    with session(project.root) as recorder:
        create_checkpoint(recorder, "keep", events["second"].seq)
        step(recorder, {"leak": "plumtreeorchard"})
    forget(project, leak_of_text(project, b"plumtreeorchard"))
    assert drop_all(project).snapshots_dropped
    assert not project.store.reader().has(oid("one"))
    verdict = deep(project)
    assert verdict.valid, verdict.errors
    assert (verdict.store["forgotten"], verdict.store["snapshots"]) == (3, 2)
    printed = korg("verify", "--deep").stdout
    assert "3 snapshots dropped" in printed
    assert "3 file versions or texts erased" in printed
    loose(project, oid("two")).parent.mkdir(exist_ok=True)
    loose(project, oid("two")).write_bytes(b"rot")
    assert [loss["field"] for loss in deep(project).store["losses"]] == ["pins.tree"]


def test_a_recorder_and_gc_at_work_cause_no_false_alarm(project):
    def work():
        for number in range(5):
            with session(project.root) as recorder:
                step(recorder, {"src/a.py": str(number)})
            with open_project(project.root) as own:
                drop_all(own)

    thread = threading.Thread(target=work)
    thread.start()
    verdicts = []
    while thread.is_alive():
        verdicts.append(deep(project))
    assert [verdict.errors for verdict in verdicts if not verdict.valid] == []
    assert deep(project).store["dropped_snapshots"] >= 7


def test_the_store_is_not_judged_by_a_damaged_chain_or_for_a_file(project, korg):
    path = project.ledger.path
    assert "a file on its own has none" in korg("verify", "--deep", path, code=2).stderr
    path.write_bytes(path.read_bytes().replace(b"src/a.py", b"src/b.py", 1))
    verdict = deep(project)
    assert not verdict.valid
    assert verdict.store is None
    assert "were not checked" in verdict.notes[-1]


@pytest.mark.parametrize("name", ["ledger.jsonl", "head.json"])
@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"\xef\xbb\xbf\r\n"])
def test_a_store_saved_by_an_editor_verifies_and_takes_events(project, folder, name, start):
    clean, path = deep(project).as_json(), project.path / name
    path.write_bytes(start + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert deep(project).as_json() == clean
    with session(folder) as recorder:
        step(recorder, {"src/a.py": "four"})
    assert deep(project).valid


@pytest.mark.parametrize("closed", ["blobs/*/*", "snapshots.git/objects/pack/*.pack"])
def test_what_may_not_be_read_is_not_called_lost(project, closed, monkeypatch):
    collect(project)
    path = next(project.path.glob(closed))
    real_open = os.open

    def refusing(name, *args, **kwargs):
        if str(name) == str(path):
            raise PermissionError(errno.EACCES, "Permission denied", name)
        return real_open(name, *args, **kwargs)

    # Root reads any file, so it is emptied for the readers and refused to whoever asks why.
    path.write_bytes(b"")
    assert not deep(project).valid
    monkeypatch.setattr(os, "open", refusing)
    with pytest.raises(PermissionError):
        deep(project)

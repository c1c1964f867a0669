"""The versions of a large file share their pieces, and each one reads back or is reported."""

import fcntl
import io
import random
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import pytest

from korg.cli.calling import call_korg
from korg.cli.render.patches import write_patch
from korg.history.record import background, upkeep
from korg.history.storage.erasing import erase_copies, forget
from korg.history.storage.gc import collect
from korg.history.storage.leaks import leak_of_id, leak_of_text
from korg.runtime.leader import hunks_of, is_part_of, tree_with
from korg.workspace import disk
from korg.workspace.content import Content, windows
from korg.workspace.objects import database, packing
from korg.workspace.objects.database import BadObject, object_files
from korg.workspace.objects.formats import object_id
from korg.workspace.objects.packing import erase_objects
from korg.workspace.objects.store import Store
from korg.workspace.trees import Change, changes, excerpts
from korg.workspace.trees.diff import patch
from korg.workspace.worktrees import Worktrees
from tests.history.recordings import step
from tests.support.folders import git, write
from tests.support.histories import shell
from tests.workspace.support import Space

SECRET = b"plumtreeorchard"
TRY_LOCK = (
    "import os, sys, fcntl; fcntl.flock(os.open(sys.argv[1], 0), fcntl.LOCK_EX | fcntl.LOCK_NB)"
)


def stored_size(store):
    return sum(file.size for file in object_files(store.path / "objects")[0])


def objects_of(store):
    """The bytes of every object, as git reads them."""
    git = ["git", f"--git-dir={store.path}", "cat-file", "--batch", "--batch-all-objects"]
    return subprocess.run(git, capture_output=True, check=True).stdout


def log(dice, lines):
    return b"".join(b"INFO request %d took %d ms\n" % (n, dice.randrange(99)) for n in range(lines))


def record(recorder, data, name="large"):
    step(recorder, {name: data})
    return object_id("blob", data)


@pytest.mark.parametrize("seed", range(3))
def test_every_version_reads_back_through_edits_gc_and_forget(recorder, seed):
    dice, project, versions = random.Random(seed), recorder.project, {}
    data = [dice.randbytes(400_000), log(dice, 15_000), bytes(300_000) + log(dice, 3000)][seed]
    for turn in range(12):
        at, length = dice.randrange(len(data)), dice.choice([0, 1, 300, 40_000])
        secret = SECRET + b"%02d" % turn
        clean = data[:at] + dice.randbytes(dice.choice([1, 30_000])) + data[at + length :]
        leaked = record(recorder, clean[:at] + secret + clean[at:])
        versions[record(recorder, data := clean)] = clean
        if dice.random() < 0.4:
            assert not collect(project).problems
        if dice.random() < 0.4:
            by_text = dice.random() < 0.5
            leak = leak_of_text(project, secret) if by_text else leak_of_id(project, leaked)
            assert list(leak.objects) == [leaked]
            forget(project, leak)
            assert secret not in objects_of(project.store)
            assert not project.store.reader().has(leaked)
        else:
            versions[leaked] = clean[:at] + secret + clean[at:]
        store = Store(project.store.path)
        assert all(store.read_blob(oid) == wanted for oid, wanted in versions.items())


@pytest.mark.parametrize("text", [False, True])
def test_a_change_adds_only_the_pieces_around_it(recorder, text):
    dice, store = random.Random(1), recorder.project.store
    data = log(dice, 100_000) if text else dice.randbytes(3_000_000)
    record(recorder, data)
    first = stored_size(store)
    for changed in (data + b"more", b"new" + data, data[:1_000_000] + b"in" + data[1_000_000:]):
        record(recorder, changed)
    assert stored_size(store) < 1.1 * first
    assert (store.path / "recent").stat().st_size < 5000


def test_a_database_adds_its_changed_pages_and_gc_leaves_only_its_rows(recorder, folder):
    dice, store = random.Random(1), recorder.project.store
    with closing(sqlite3.connect(folder / "dev.db", isolation_level=None)) as db:
        db.executescript("pragma synchronous = off; create table t(x)")
        db.executemany("insert into t values (?)", [[dice.randbytes(1000)] for _ in range(1000)])
        step(recorder)
        first = stored_size(store)
        for _ in range(10):
            db.execute("update t set x = ? where rowid = ?", [dice.randbytes(1000), 500])
            step(recorder)
    assert stored_size(store) < first + 10 * 60_000
    collect(recorder.project)
    assert stored_size(store) < first + 10 * 4000


def test_a_secret_is_found_across_pieces_and_goes_although_forget_was_killed(recorder):
    project, data = recorder.project, random.Random(1).randbytes(400_000)
    oid = record(recorder, data)
    record(recorder, b"clean")
    end = next(project.store.pieces(oid))[1]
    assert list(leak_of_text(project, data[end - 9 : end + 9]).objects) == [oid]
    erase_objects(project.store, {oid})
    assert data[:99] in objects_of(project.store)
    erase_copies(project)
    assert data[:99] not in objects_of(project.store)


def test_any_stretch_lies_wholly_in_a_window():
    data = random.Random(1).randbytes(3_000_000)
    found = list(windows((data[at : at + 9999] for at in range(0, len(data), 9999)), 50))
    assert len(found) == 3
    assert found[0] + b"".join(each[50:] for each in found[1:]) == data


@pytest.mark.parametrize("harm", ["lost piece", "damaged piece", "damaged outline"])
def test_harm_is_reported_and_storing_the_file_again_mends_it(recorder, folder, korg, harm):
    project, data = recorder.project, random.Random(1).randbytes(280_000)
    oid, reader = record(recorder, data), project.store.reader()
    seq = project.ledger.last().seq
    record(recorder, b"other")
    piece = reader.loose_path(next(project.store.pieces(oid))[0])
    path = folder / (reader.outline_path(oid) if "outline" in harm else piece)
    path.unlink() if "lost" in harm else path.write_bytes(path.read_bytes()[:-24])

    assert oid in korg("rewind", "--seq", str(seq), "--yes", code=1).stderr
    assert (folder / "large").read_bytes() == b"other"
    assert oid in korg("verify", "--deep", "--json", code=1).stdout
    assert collect(project).problems
    record(recorder, data)
    assert Store(project.store.path).read_blob(oid) == data


def test_the_next_scan_stores_an_unchanged_file_whose_piece_was_lost(tmp_path):
    space, data = Space(tmp_path), random.Random(1).randbytes(280_000)
    space.snapshot({"small": "first"})
    tree = space.snapshot({"large": data}).tree
    piece, _ = next(space.store.pieces(object_id("blob", data)))
    (tmp_path / space.store.reader().loose_path(piece)).unlink()
    with pytest.raises(BadObject):
        space.store.read_file(tree, "large")
    assert space.store.read_file(space.snapshot().tree, "large") == data


def test_gc_cuts_the_whole_copies_of_an_older_store(recorder, monkeypatch):
    project, data = recorder.project, random.Random(1).randbytes(1_500_000)
    versions = [data + b"x" * n for n in range(4)]
    with monkeypatch.context() as older:
        older.setattr("korg.workspace.objects.batch.LARGEST_UNCUT", 1 << 30)
        record(recorder, versions[0])
        # These go into a pack.
        older.setattr("korg.workspace.objects.batch._MOST_HELD_BYTES", 0)
        oids = [record(recorder, each) for each in versions]
    for module in (database, packing):
        monkeypatch.setattr(module, "MOST_IN_MEMORY", 1_000_000)
    assert list(map(project.store.read_blob, oids)) == versions
    for _ in range(2):
        assert not collect(project).problems
        assert stored_size(project.store) < 1.1 * len(data)
        assert list(map(Store(project.store.path).read_blob, oids)) == versions


def test_a_patch_of_excerpts_is_that_of_the_whole_files(recorder, monkeypatch):
    dice, store = random.Random(1), recorder.project.store
    old = log(dice, 30_000)
    middle = old[:400_000] + b"new\nlines" + old[400_100:]
    before = record(recorder, old)
    edits = [old + b"more", b"first\n" + old, middle, old[:-50_000]]
    made = [Change("a", "modified", before, record(recorder, new), "", "") for new in edits]

    def patches():
        found = (patch(store, change).text for change in made)
        return [[line.partition(" @@")[0] for line in text.split("\n")] for text in found]

    whole = patches()
    monkeypatch.setattr(excerpts, "MOST_IN_MEMORY", 300_000)
    assert patches() == whole
    rewritten = Change("a", "modified", before, record(recorder, log(dice, 30_000)), "", "")
    assert patch(store, rewritten).binary


def test_git_applies_the_piped_patch_of_a_large_file(recorder, tmp_path, capfd):
    data = random.Random(1).randbytes(300_000)
    added = Change("large", "added", None, record(recorder, data), None, "100644")
    write_patch(recorder.project.store, [added])
    write(tmp_path, {"other/change.patch": capfd.readouterr().out})
    git(tmp_path / "other", "apply", "change.patch")
    assert (tmp_path / "other/large").read_bytes() == data


def test_a_file_that_shrinks_while_it_is_read_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_AT_ONCE", 10)
    write(tmp_path, {"large": "x" * 100})

    def cut_short(content):
        if content.size == 100:
            (tmp_path / "large").write_text("y" * 50)
        return Content.whole(content)

    assert disk.read_entry(tmp_path / "large", cut_short)[0] == b"y" * 50


def test_a_file_that_grows_while_it_is_cut_leaves_no_other_version(recorder, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_AT_ONCE", 10)
    store, data = recorder.project.store, random.Random(2).randbytes(300_000)
    (file := tmp_path / "large").write_bytes(data)

    def grown(content):
        if content.size == len(data):
            file.write_bytes(data + b"more")
        return batch.add_file(content)

    with store.batch() as batch:
        oid, _ = disk.read_entry(file, grown)
    assert store.read_blob(oid) == data + b"more"
    outlined = [old.oids[0] for old in object_files(store.path / "objects")[0] if old.is_outline]
    assert outlined == [oid]


@pytest.fixture
def here(folder, monkeypatch):
    """Runs a command in this process, where its memory can be traced."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["korg", *words])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SECRET)))
        assert not call_korg()

    monkeypatch.chdir(folder)
    return run


def test_no_command_holds_the_file_whole(recorder, folder, here, tmp_path):
    size, dice = 20 << 20, random.Random(1)
    block = dice.randbytes(1 << 16)
    (folder / "large").write_bytes(block * (size >> 16))
    tracemalloc.start()
    try:
        step(recorder)
        seq = recorder.project.ledger.last().seq
        with open(folder / "large", "ab") as file:
            file.write(b"more")
        step(recorder)
        here("show", str(recorder.project.ledger.last().seq))
        here("rewind", "--seq", str(seq), "--yes")
        here("fork", str(tmp_path / "fork"))
        worktrees = Worktrees(tmp_path / "run", recorder.project.store)
        worktree = worktrees.add("one", recorder.folder.snapshot().tree, folder).root
        here("verify", "--deep")
        here("forget", "--text", "--json", "--dry-run")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size
    for place in (folder, tmp_path / "fork", worktree):
        assert (place / "large").read_bytes() == block * (size >> 16)
    assert git(worktree, "cat-file", "-s", "HEAD:large").strip() == str(size)


def test_nor_does_a_certificate_a_run_or_the_undo_of_a_commit(
    korg, here, folder, tmp_path, recorder, monkeypatch
):
    # Reading a certificate reserves so much, and touches little of it.
    monkeypatch.setattr("korg.ledger.reading.MAX_JSON_BYTES", 1 << 20)
    size, store = 17 << 20, recorder.project.store
    write(folder, {"large": "a line of a log\n" * (size >> 4)})
    git(folder, "init", "-q")
    commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm more"
    shell(korg, commit)
    base, certificate = recorder.folder.snapshot().tree, str(tmp_path / "certificate")
    shell(korg, f"echo more >> large; {commit}")
    tree = recorder.folder.snapshot().tree
    tracemalloc.start()
    try:
        here("seal", "mint", "--against", "HEAD~..HEAD", "-o", certificate)
        (change,) = changes(store, base, tree)
        assert tree_with(store, base, hunks_of(store, change)) == tree
        assert not is_part_of(store, tree, base, tree)
        here("undo", "--yes")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size
    assert (folder / "large").stat().st_size == size
    korg("verify", certificate, "--against", "HEAD~..HEAD")


def test_many_versions_of_a_small_database_make_gc_due(recorder, monkeypatch):
    monkeypatch.setattr(upkeep, "_BYTES_IN_16_FOLDERS", 200_000)
    dice, project = random.Random(1), recorder.project
    assert not upkeep._is_gc_due(project, None)
    while not object_id("blob", data := dice.randbytes(200_000)).startswith("1"):
        pass
    record(recorder, data)
    assert upkeep._is_gc_due(project, None)


@pytest.mark.parametrize("command", [collect, erase_copies])
def test_hooks_go_on_while_gc_waits_for_a_background_snapshot(recorder, monkeypatch, command):
    project, free = recorder.project, []
    record(recorder, b"data")

    def meanwhile(_):
        probe = subprocess.run([sys.executable, "-c", TRY_LOCK, project.store.path], check=False)
        free.append(probe.returncode == 0)
        mark.close()

    with open(background._mark(project), "wb") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        monkeypatch.setattr(background, "time", SimpleNamespace(sleep=meanwhile))
        command(project)
    assert free == [True]

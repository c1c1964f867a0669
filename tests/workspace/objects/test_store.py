import itertools
import os
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from korg.errors import KorgError
from korg.workspace.objects import formats
from korg.workspace.objects.store import Store
from tests.support.folders import git
from tests.workspace.support import files_of, killed_at, loose_file, tree_of


def write_many(store, number, tag=b""):
    with store.batch() as batch:
        return {batch.add("blob", data): data for n in range(number) for data in [tag * n + b"."]}


@pytest.mark.parametrize(("number", "packs"), [(3, 0), (300, 1)])
def test_git_reads_what_was_written(store, number, packs):
    written = write_many(store, number, b"line\n")
    assert len(list(store.path.glob("objects/pack/*.pack"))) == packs
    git(store.path, "fsck", "--strict", "--full")
    oid, data = list(written.items())[-1]
    assert git(store.path, "cat-file", "blob", oid) == data.decode()
    assert {oid: store.read_blob(oid) for oid in written} == written


def test_offsets_past_two_gigabytes_are_readable(store, monkeypatch):
    monkeypatch.setattr(formats, "_LARGE_OFFSET", 100)
    written = write_many(store, 50, b"x")
    git(store.path, "fsck", "--strict", "--full")
    assert {oid: store.read_blob(oid) for oid in written} == written


@pytest.mark.parametrize("number", [2, 50])
def test_objects_and_their_folders_are_synced(store, monkeypatch, number):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda fd: synced.add(os.fstat(fd).st_ino))
    write_many(store, number, b"x")
    files = list(store.path.glob("objects/*/*"))
    needed = [*files, *(file.parent for file in files), store.path / "objects"]
    assert files
    assert {path.stat().st_ino for path in needed} <= synced


@pytest.mark.parametrize("number", [2, 50])
def test_a_kill_at_any_point_leaves_nothing_to_clean_up(tmp_path, number):
    for step in itertools.count():
        path = tmp_path / str(step)
        if not killed_at(step, lambda p=path: write_many(Store.create(p), number, b"x")):
            break
        store = Store.create(path)
        store.write_blob(b"later")
        assert not list(path.glob("staging/*"))
        assert len(list(path.glob("objects/pack/*"))) in (0, 2)
        assert all(store.read_blob(k) == v for k, v in write_many(store, number, b"x").items())
        git(path, "fsck", "--strict")
    assert step > 10


def test_writers_do_not_sweep_each_other(store):
    def work(n):
        written = write_many(store, 5 + n * 4, b"%d" % (n % 5))
        return all(store.read_blob(oid) == data for oid, data in written.items())

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(24)))
    git(store.path, "fsck", "--strict")


@pytest.mark.parametrize("damage", [b"", b"junk", zlib.compress(b"blob 5\0other")])
def test_a_damaged_object_is_an_error_until_it_is_written_again(store, damage):
    oid = store.write_blob(b"precious")
    loose_file(store, oid).write_bytes(damage)
    with pytest.raises(KorgError, match="damaged"):
        store.read_blob(oid)
    store.write_blob(b"precious")
    assert store.read_blob(oid) == b"precious"


def test_a_damaged_pack_is_an_error_until_its_object_is_written_again(store):
    oid, data = next(iter(write_many(store, 50, b"x").items()))
    (pack,) = store.path.glob("objects/pack/*.pack")
    pack.write_bytes(pack.read_bytes()[:14] + b"junk" + pack.read_bytes()[18:])
    with pytest.raises(KorgError, match="damaged"):
        store.read_blob(oid)
    assert store.read_blob(store.write_blob(data)) == data


@pytest.mark.parametrize("oid", ["1" * 40, "../config", ""])
def test_a_missing_object_is_an_error(store, oid):
    with pytest.raises(KorgError, match="missing"):
        store.read_blob(oid)


def test_edits_add_replace_and_remove_files_and_folders(store):
    tree = tree_of(store, {"a/b/c": "1", "d/e": "2", "d/f/g": "3", "h": "4", "i/j": "5", "k": "6"})
    new = "100644", store.write_blob(b"new")
    edits = {"a/b/c": None, "d": None, "d/x": new, "h/y": new, "i": new, "k/z": None, "no": None}
    expected = {"d/x": b"new", "h/y": b"new", "i": b"new", "k": b"6"}
    assert store.edited(tree, edits) == tree_of(store, expected)
    assert files_of(store, store.edited(tree, edits)) == expected
    assert store.read_file(tree, "d") is None
    assert store.read_file(tree, "h/below") is None


@pytest.mark.parametrize("path", ["../x", "/x", "a//b", ".git/config", ""])
def test_edits_refuse_paths_outside_the_tree(store, path):
    with pytest.raises(KorgError, match="cannot hold"):
        tree_of(store, {path: "x"})

import os
import shutil
import time

import pytest

from korg.errors import KorgError
from korg.settings import SnapshotSettings
from korg.workspace import disk
from korg.workspace.objects import OutOfTime, SnapshotBudget, TooManyFiles
from korg.workspace.scan import Folder, counting, storing, walk
from korg.workspace.scan import cache as scan_cache
from korg.workspace.trees.meta import read_meta, same_files
from tests.support.folders import git, write
from tests.support.systems import ODD_BYTE
from tests.workspace.support import Space, files_of, loose_file


def settle():
    time.sleep(0.12)


def reads(space):
    heard = []
    space.folder.snapshot(lambda done, total: heard.append((done, total)))
    return heard


def test_the_tree_is_the_one_git_would_write(repo, space):
    write(repo, {"a.b": "1", "a/b": "2", "a0": "3", "run": "4"})
    (repo / "run").chmod(0o755)
    (repo / "link").symlink_to("a")
    git(repo, "add", "-A")
    assert space.snapshot().tree == git(repo, "write-tree").strip()


def test_the_stored_format_is_fixed(space):
    space.settings = SnapshotSettings(max_file_mb=1)
    (space.store.path / "salt").write_bytes(b"salt")
    write(space.root, {".gitignore": ".env\ndist", ".env": "k", "a": "", "b": "", "dist/x": ""})
    write(space.root, {"big": bytes(2**20 + 1)})
    os.utime(space.root / "big", ns=(0, 7 * 10**9))
    (space.root / "empty").mkdir()
    for name, bits in {".gitignore": 0o644, "a": 0o644, "b": 0o644, ".env": 0o600}.items():
        (space.root / name).chmod(bits)
    (space.root / "empty").chmod(0o750)
    folder = space.folder
    folder.keep_private(lambda: None)
    snapshot = folder.snapshot()
    assert files_of(space.store, snapshot.private) == {"salt": b"salt", "files/.env": b"k"}
    assert {k: v.split(b"\0") for k, v in files_of(space.store, snapshot.meta).items()} == {
        "empty-folders": [b"empty", b""],
        "ignored": [b"dist/", b""],
        "include": [b".env", b".env.*", b""],
        "once-ignored": [b".env", b""],
        "protects": [b"ignored", b""],
        "permissions": [b".env", b"600", b""],
        "skipped": [b"big", b"too large", b""],
        "stamps": [b"big", b"1048577 7000000000", b""],
        "usual-permissions": [b"100644", b"644", b"100755", b"755", b"40000", b"750", b""],
    }


def test_odd_names_are_stored_and_the_store_passes_fsck(space):
    names = ["new\nline", f"caf{ODD_BYTE}", "git~1/x", ".GIT/config", "-rf", " ", "a\\b"]
    space.snapshot(dict.fromkeys(names, "x"))
    (space.root / ".gitmodules").symlink_to("elsewhere")
    assert space.paths() == sorted([*names, ".gitmodules"])
    git(space.store.path, "fsck", "--strict")


def test_special_files_are_named_and_never_opened(space):
    os.mkfifo(space.root / "pipe")
    os.mkfifo(space.root / ".gitignore")
    assert space.meta().skipped == {"pipe": "special file", ".gitignore": "special file"}


def test_unreadable_paths_are_named(unprivileged):
    write(unprivileged.root, {"file": "", "closed/a": "", "fine": ""})
    (unprivileged.root / "file").chmod(0)
    (unprivileged.root / "closed").chmod(0)
    assert unprivileged.meta().skipped == {"file": "unreadable", "closed/": "unreadable"}
    assert unprivileged.paths() == ["fine"]


def test_files_may_vanish_or_change_kind_during_a_scan(space):
    write(space.root, dict.fromkeys("abcd", "old"))

    def meddle(done, total):
        if done == 1:
            for name in "abcd":
                (space.root / name).unlink()
                os.mkfifo(space.root / name)
        if done == 2:
            for name in "abcd":
                (space.root / name).unlink()

    snapshot = space.folder.snapshot(meddle)
    assert list(files_of(space.store, snapshot.tree).values()) == [b"old"]
    assert list(read_meta(space.store, snapshot).skipped.values()) == ["special file"]
    assert space.paths() == []


def test_a_missing_folder_is_an_error_and_not_an_empty_snapshot(space):
    space.root.rmdir()
    with pytest.raises(KorgError, match="Cannot read the folder"):
        space.snapshot()


def test_the_store_never_includes_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("KORG_HOME", str(tmp_path / "korg"))
    space = Space(tmp_path, ".")
    space.settings = SnapshotSettings(include=("korg/**",))
    first = space.snapshot({"korg/issuer.ed25519": "key", "a": ""})
    assert space.paths() == ["a"]
    assert same_files(space.store, first, space.snapshot())
    assert space.meta().ignored == {"korg/", "store/", "cache"}


def test_only_changed_files_are_read_again(space):
    write(space.root, {f"d{n % 3}/{n}": str(n) for n in range(30)})
    settle()
    assert reads(space) == [(n, 30) for n in range(1, 31)]
    assert reads(space) == []
    write(space.root, {"d1/4": "changed"})
    assert reads(space) == [(1, 1)]


def test_a_rewrite_that_keeps_size_and_time_is_seen(space):
    write(space.root, {"a": "one"})
    before = (space.root / "a").stat()
    settle()
    space.snapshot()
    write(space.root, {"a": "two"})
    os.utime(space.root / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert space.store.read_file(space.snapshot().tree, "a") == b"two"


def test_a_rewrite_within_one_clock_tick_is_seen(space, monkeypatch):
    write(space.root, {"a": "one"})
    tick = (space.root / "a").stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: tick)
    for module in (walk, scan_cache, storing):
        monkeypatch.setattr(module, "stamp", lambda s: (*disk.stamp(s)[:2], tick, tick, s.st_ino))
    space.snapshot()
    assert space.store.read_file(space.snapshot({"a": "two"}).tree, "a") == b"two"


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:50], lambda d: d.replace(b"e", b"f")]
)
def test_a_damaged_cache_costs_only_time(space, damage):
    write(space.root, {"a": "1", "d/b": "2"})
    settle()
    first = space.snapshot()
    space.cache.write_bytes(damage(space.cache.read_bytes()))
    assert space.snapshot() == first


def test_the_cache_is_not_trusted_for_objects_that_the_store_lost(space):
    files = {f"d/{n}": b"%d" % n for n in range(40)}
    write(space.root, files)
    space.snapshot()
    write(space.root, {"late": b"loose"})
    settle()
    space.snapshot()
    loose_file(space.store, space.store.write_blob(b"loose")).unlink()
    assert reads(space) == [(1, 1)]
    shutil.rmtree(space.store.path / "objects/pack")
    tree = space.snapshot().tree
    assert files_of(space.folder.store, tree) == files | {"late": b"loose"}


def test_ignored_files_do_not_count_as_a_change_but_permissions_do(space):
    first = space.snapshot({".gitignore": "*.pyc", "a.py": ""})
    second = space.snapshot({"__pycache__/a.pyc": ""})
    assert first != second
    assert same_files(space.store, first, second)
    (space.root / "a.py").chmod(0o600)
    assert not same_files(space.store, first, space.snapshot())


def test_equal_private_files_get_different_ids_in_different_stores(tmp_path):
    files = {".gitignore": ".env", ".env": "PIN=1234"}
    first, second = (Space(tmp_path / name).snapshot(files) for name in "ab")
    assert first.tree == second.tree
    assert first.private != second.private


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("child", ["answers", "dies", "cannot start"])
def test_a_child_that_checks_the_stamps_misses_no_change(space, monkeypatch, child):
    def fork():
        forks.append(child)
        if child == "cannot start":
            raise BlockingIOError
        pid = real_fork()
        if pid == 0 and child == "dies":
            os._exit(1)
        return pid

    forks, real_fork = [], os.fork
    files = dict.fromkeys(["top", "a/x", "a/y", "b/turns", "c/d/same", "e/gone"], b"1")
    write(space.root, files)
    settle()
    space.snapshot()
    for path in ("b/turns", "e/gone"):
        (space.root / path).unlink()
        del files[path]
    edits = {"top": b"2", "a/x": b"2", "b/turns/inside": b"2"}
    monkeypatch.setattr("korg.workspace.scan.cache._WORTH_A_FORK", 0)
    monkeypatch.setattr("threading.active_count", lambda: 1)
    monkeypatch.setattr(os, "fork", fork)
    assert files_of(space.store, space.snapshot(edits).tree) == files | edits
    assert forks == [child]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OutOfTime])
def test_a_snapshot_that_is_cut_short_keeps_what_it_stored(space, tmp_path, monkeypatch, error):
    write(space.root, {f"{number % 3}/{number}": str(number) for number in range(90)})
    monkeypatch.setattr(storing, "_settled", lambda *_: True)
    monkeypatch.setattr(storing, "_FILES_BETWEEN_SAVES", 41)
    budget, totals = SnapshotBudget(), []

    def cut_short(done, _):
        if done == 50 and error is KeyboardInterrupt:
            raise error
        if done == 50:
            budget.deadline = 0

    def folder(cache):
        return Folder(space.root, space.store, space.settings, tmp_path / cache)

    with pytest.raises(error):
        folder("kept").snapshot(cut_short, budget)
    resumed = folder("kept").snapshot(lambda _, total: totals.append(total))
    assert totals[0] == (40 if error is OutOfTime else 50)
    for path in space.store.paths(resumed.tree):
        assert space.store.read_file(resumed.tree, path) == (space.root / path).read_bytes()
    assert resumed == folder("fresh").snapshot()


def test_only_what_is_not_ignored_counts_against_the_limit_on_files(space, monkeypatch):
    monkeypatch.setattr(counting, "MOST_FILES", 40)
    monkeypatch.setattr(walk, "_LARGE_FOLDER_BYTES", -1)
    write(space.root, {f"{top}/{number}": "" for top in ("src", "data") for number in range(30)})
    folder = Folder(space.root, space.store, space.settings)
    with pytest.raises(TooManyFiles):
        folder.snapshot()
    write(space.root, {".gitignore": "data"})
    assert len(space.store.paths(folder.snapshot().tree)) == 31

import contextlib
import errno
import mmap
import os
import random
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from korg.errors import KorgError
from korg.settings import SnapshotSettings
from korg.workspace.git.usergit import Repository
from korg.workspace.objects.budget import OverBudget, SnapshotBudget
from korg.workspace.objects.database import object_files
from korg.workspace.objects.packing import erase_objects
from korg.workspace.objects.store import Store
from korg.workspace.scan import storing
from korg.workspace.trees.meta import read_meta
from tests.support.folders import commit, git, write
from tests.support.systems import ODD_BYTE
from tests.support.watchers import renew_watches
from tests.workspace.scan.watching import check
from tests.workspace.support import Space, files_of

FOLDERS = ["a", "b", "build", "sub"]
FILES = ["x", "y.py", "z.log", ".env", "a", ODD_BYTE, ".korg-tmp-0123456789abcdef"]
RULES = ["*.log", "build/", "!z.log", ".env", "/a", "b/*", "sub", "x", ".gitignore", "!b/a"]
NOISE = "import time\nwhile True: open('x', 'w').close(); time.sleep(0.002)"


class Meddler:
    def __init__(self, root, rng):
        self.root, self.rng = root, rng
        self.outside = root.parent / "outside"

    def existing(self, folders):
        found = []
        for parent, inner, files in os.walk(self.root):
            inner[:] = sorted(set(inner) - {".git"})
            found += [Path(parent, name) for name in (inner if folders else sorted(files))]
        found = [path for path in found if not path.is_symlink()]
        return self.rng.choice(found) if found else self.root / "missing"

    def place(self, names):
        folder = self.root.joinpath(*self.rng.choices(FOLDERS, k=self.rng.randrange(3)))
        folder.mkdir(parents=True, exist_ok=True)
        return folder / self.rng.choice(names)

    def rules(self):
        return "\n".join(self.rng.sample(RULES, self.rng.randrange(4)))

    def git(self, where, *args):
        who = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        subprocess.run(["git", *who, *args], cwd=where, capture_output=True, check=False)

    def create(self):
        self.place(FILES).write_bytes(self.rng.randbytes(4))

    def edit(self):
        path = self.existing(folders=False)
        before = path.stat()
        path.write_bytes(self.rng.randbytes(4))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def delete(self):
        self.existing(folders=False).unlink()

    def rename(self):
        self.existing(folders=False).rename(self.place(FILES))

    def symlink(self):
        self.place(FILES).symlink_to("/nowhere/" + self.rng.choice(FILES))

    def chmod(self):
        self.existing(folders=False).chmod(self.rng.choice([0o600, 0o644, 0o664, 0o755]))

    def chmod_folder(self):
        self.existing(folders=True).chmod(self.rng.choice([0o700, 0o755, 0o775]))

    def make_folder(self):
        self.place(FOLDERS).mkdir()

    def remove_folder(self):
        shutil.rmtree(self.existing(folders=True))

    def move_folder(self):
        self.existing(folders=True).rename(self.place(FOLDERS))

    def swap_folder(self):
        """With one that was changed outside the project."""
        path, aside = self.existing(folders=True), self.root.parent / "aside"
        write(self.outside, {"b/x": self.rng.randbytes(4)})
        path.rename(aside)
        self.outside.rename(path)
        aside.rename(self.outside)

    def ignore(self):
        self.place([".gitignore"]).write_text(self.rules())

    def exclude(self):
        repository = Repository.around(self.existing(folders=True))
        write(repository.common, {"info/exclude": self.rules()})

    def exclude_everywhere(self):
        write(Path.home(), {".config/git/ignore": self.rules()})

    def track(self):
        path = self.existing(folders=False)
        self.git(path.parent, *self.rng.choice([("add", "-f"), ("rm", "--cached")]), path.name)

    def commit(self):
        where = self.existing(folders=True)
        self.git(where, "add", "-A")
        self.git(where, "commit", "-m", "work")

    def nest(self):
        self.git(self.existing(folders=True), "init", "--template=")

    def hard_link(self):
        os.link(self.existing(folders=False), self.place(FILES))

    def meddle(self):
        common = [self.create] * 4 + [self.edit] * 3 + [self.delete, self.rename, self.symlink]
        common += [self.chmod, self.chmod_folder, self.make_folder, self.remove_folder]
        common += [self.move_folder, self.swap_folder, self.ignore]
        rare = [self.exclude, self.exclude_everywhere, self.track, self.track, self.commit]
        steps = self.rng.choices(common * 2 + [*rare, self.nest], k=self.rng.randint(1, 4))
        # Last, as a link that comes and goes between two snapshots is beyond a watcher.
        for step in steps + [self.hard_link] * (self.rng.random() < 0.05):
            with contextlib.suppress(OSError):
                step()


@pytest.mark.filterwarnings("ignore:Callback with id")
@pytest.mark.parametrize("seed", range(int(os.environ.get("KORG_WATCH_SEEDS", "6"))))
def test_the_watcher_and_a_full_scan_give_the_same_snapshot(repo, space, watch, monkeypatch, seed):
    rng = random.Random(seed)
    if seed % 2:
        # Stamps are then trusted at once, so each round waits for the disk's clock to tick.
        monkeypatch.setattr(storing, "_settled", lambda status, now: True)
    space.settings = SnapshotSettings(include=(".env", "build/x"))
    meddler, watched, partial = Meddler(space.root, rng), watch(space), 0
    for _ in range(40):
        tick(space.root.parent / "clock", wait=seed % 2)
        if has_link_out_of_sight(watched, meddler.outside):
            watched.rescan()
        meddler.meddle()
        if rng.random() < 0.3:
            watched.drain()
        check(watched)
        renew_watches(watched)
        partial += not watched.full and len(watched.listed) < len(watched._last_scan.scan.visits)
    assert partial >= 5


@pytest.mark.filterwarnings("ignore:Callback with id")
@pytest.mark.parametrize("seed", range(int(os.environ.get("KORG_WATCH_SEEDS", "2"))))
def test_a_check_finds_all_that_a_deaf_watcher_missed(repo, space, watch, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(storing, "_settled", lambda status, now: True)
    space.settings = SnapshotSettings(include=(".env", "build/x"))
    meddler, watched, partial = Meddler(space.root, rng), watch(space), 0
    watched._watcher.catch_up = lambda changes, visits: changes
    for _ in range(25):
        tick(space.root.parent / "clock", wait=True)
        meddler.meddle()
        watched.begin_check(1)
        watched.check(lambda: rng.random() < 0.3)
        watched.finish_check()
        check(watched)
        partial += not watched.full and len(watched.listed) < len(watched._last_scan.scan.visits)
    assert partial >= 3


def has_link_out_of_sight(watched, outside):
    """A write through a hard link in a folder that no scan enters is a stated limit."""
    entered = {os.fsdecode(path) for path in watched._last_scan.scan.visits}
    return any(
        os.lstat(f"{parent}/{name}").st_nlink > 1
        for top in (watched.root, outside)
        for parent, _, files in os.walk(top)
        if "/.git" not in parent and f"{parent}/".removeprefix(f"{watched.root}/") not in entered
        for name in files
    )


def tick(file, wait):
    file.touch()
    then = file.stat().st_ctime_ns
    while wait and file.stat().st_ctime_ns < then + 4_000_000:
        time.sleep(0.002)
        file.touch()


def test_one_edit_lists_one_folder_and_asks_git_nothing(repo, space, watch, monkeypatch):
    write(space.root, {f"d{n}/e/f": str(n) for n in range(5)})
    commit(space.root)
    watched = watch(space)
    watched.snapshot()
    cache = space.cache.read_bytes()
    write(space.root, {"d3/e/f": "new"})
    assert watched.fileno() is None or select.select([watched], [], [], 0)[0]
    with monkeypatch.context() as patch:
        for owner, name in ((subprocess, "run"), (Repository, "tracked"), (Store, "inventory")):
            patch.delattr(owner, name)
        assert space.store.read_file(watched.snapshot().tree, "d3/e/f") == b"new"
        assert watched.listed == ["d3/e/"]
        watched.snapshot()
        assert watched.listed == []
    assert space.cache.read_bytes() == cache
    watched.rescan()
    watched.snapshot()
    assert len(watched.listed) == 11


def test_tracking_an_ignored_file_lists_only_the_way_to_it(repo, space, watch):
    write(space.root, {".gitignore": "build", "a/build/c/x": "1", "a/b/y": "", "other/z": ""})
    commit(space.root)
    watched = watch(space)
    git(space.root, "add", "-f", "a/build/c/x")
    assert space.store.read_file(check(watched).tree, "a/build/c/x") == b"1"
    assert watched.listed == ["", "a/", "a/build/", "a/build/c/"]
    git(space.root, "rm", "--cached", "a/build/c/x")
    assert space.store.read_file(check(watched).tree, "a/build/c/x") is None
    assert set(watched.listed) == {"", "a/", "a/build/", "a/build/c/"}


def test_a_nested_repository_is_asked_each_time(space, watch):
    write(space.root, {"sub/d/x": "1"})
    git(space.root / "sub", "init")
    watched = watch(space)
    write(space.root, {"sub/.git/info/exclude": "x"})
    assert space.store.paths(check(watched).tree) == []
    git(space.root / "sub", "add", "-f", "d/x")
    assert space.store.paths(check(watched).tree) == ["sub/d/x"]


def test_new_usual_permissions_make_exceptions_of_untouched_files(space, watch):
    write(space.root, {"a/x": "", "b/y": "", "b/z": ""})
    watched = watch(space)
    for name in "yz":
        (space.root / "b" / name).chmod(0o400)
    assert list(read_meta(space.store, check(watched)).permissions.exceptions) == ["a/x"]
    assert watched.listed == ["b/"]


@pytest.mark.parametrize("watcher", ["inotify"], indirect=True)
def test_an_overflow_brings_a_full_scan(space, watch):
    write(space.root, {"noisy/a": "", "noisy/b": "", "quiet/c": "old"})
    watched = watch(space)
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue > 100_000:
        pytest.skip("This machine's queue takes too long to fill.")
    names = [str(space.root / "noisy" / name) for name in "ab"]
    for number in range(queue + 1):
        os.utime(names[number % 2])
    write(space.root, {"quiet/c": "new"})
    check(watched)
    assert watched.full
    check(watched)
    assert not watched.full


@pytest.mark.parametrize("watcher", ["inotify"], indirect=True)
def test_with_no_watches_left_every_scan_is_full(space, watch, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    watched = watch(space)
    with monkeypatch.context() as patch:
        patch.setattr("inotify_simple.INotify.add_watch", refuse)
        for text in "123":
            write(space.root, {"new/deep/file": text})
            check(watched)
        assert watched.full
    check(watched)
    write(space.root, {"new/deep/file": "4"})
    check(watched)
    assert watched.listed == ["new/deep/"]


def test_a_write_just_after_a_new_folder_is_listed_is_in_the_next_snapshot(space, watch):
    watched = watch(space)
    write(space.root, {"new/a": "1"})
    watched.snapshot(lambda done, total: write(space.root, {"new/a": "2", "new/b": "3"}))
    assert files_of(space.store, check(watched).tree) == {"new/a": b"2", "new/b": b"3"}


def test_a_write_that_has_just_finished_is_in_the_snapshot(space, watch):
    """Meanwhile a tool is busy in a folder that no scan enters."""
    write(space.root, {".gitignore": "node_modules", "node_modules/m/x": ""})
    watched, dice, partial = watch(space), random.Random(0), 0
    rounds = int(os.environ.get("KORG_WATCH_WRITES", "100"))
    with subprocess.Popen([sys.executable, "-c", NOISE], cwd=space.root / "node_modules/m") as tool:
        try:
            for number in range(rounds):
                path = f"{dice.randrange(8)}/{dice.randrange(8)}/x"
                write(space.root, {path: str(number)})
                assert space.store.read_file(watched.snapshot().tree, path) == b"%d" % number
                assert "node_modules/m/" not in watched.listed
                partial += not watched.full
        finally:
            tool.kill()
    assert partial > rounds * 0.9


@pytest.mark.parametrize("there", ["out", "other"])
def test_a_write_to_a_file_that_stays_open_is_in_the_snapshot(space, watch, there):
    write(space.root, {f"{there}/keep": ""})
    watched = watch(space)
    (space.root / "out").mkdir(exist_ok=True)
    with open(space.root / "out/server.txt", "wb", buffering=0) as file:
        for size in range(1, 4):
            file.write(b"x")
            assert space.store.read_file(check(watched).tree, "out/server.txt") == b"x" * size
        assert watched.listed == ["out/"]


def test_a_write_through_one_hard_link_shows_in_the_other(space, watch):
    write(space.root, {"a/x": "1", "b/keep": "", ".gitignore": "*.log"})
    watched = watch(space)
    os.link(space.root / "a/x", space.root / "b/y.log")
    for path, text in (("b/y.log", "2"), ("a/x", "3"), ("b/y.log", "4")):
        write(space.root, {path: text})
        assert space.store.read_file(check(watched).tree, "a/x") == text.encode()
    write(space.root, {"b/y.log": "5"})
    shutil.rmtree(space.root / "b")
    assert space.store.read_file(check(watched).tree, "a/x") == b"5"


def test_a_rescan_sees_an_outside_link_and_a_closed_mmap_needs_none(space, watch, tmp_path):
    write(space.root, {"a/x": "1", "b/y": "1"})
    watched = watch(space)
    with open(space.root / "b/y", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0:1] = b"2"
    check(watched)
    os.link(space.root / "a/x", tmp_path / "link")
    (tmp_path / "link").write_text("2")
    watched.rescan()
    assert files_of(space.store, check(watched).tree) == {"a/x": b"2", "b/y": b"2"}


@pytest.mark.parametrize("away", ["deleted", "moved", "moved with its parent"])
def test_the_root_may_go_and_come_back(tmp_path, watch, away):
    space = Space(tmp_path, "above/project")
    watched = watch(space)
    for look_while_gone in (False, True):
        write(space.root, {"d/old": "1"})
        check(watched)
        if away == "deleted":
            shutil.rmtree(space.root)
        else:
            moved = space.root if away == "moved" else space.root.parent
            moved.rename(tmp_path / f"gone-{look_while_gone}")
        if look_while_gone:
            assert files_of(space.store, check(watched).tree) == {}
        for text in "23":
            write(space.root, {"d/new": text})
            assert files_of(space.store, check(watched).tree) == {"d/new": text.encode()}


def test_rules_from_outside_the_folder_take_effect_at_once(repo, tmp_path, watch):
    space = Space(tmp_path, "project/inner")
    write(space.root, {f"f/{name}": "" for name in "abcd"})
    watched, home = watch(space), Path.home()

    def paths():
        return "".join(path[2:] for path in space.store.paths(check(watched).tree))

    write(space.root.parent, {".gitignore": "a"})
    assert paths() == "bcd"
    write(home, {"one": "b", "two": "c"})
    git(space.root, "config", "--global", "include.path", "later")
    assert paths() == paths() == "bcd"
    write(home, {"later": "[core]\nexcludesFile = ~/one\n"})
    assert paths() == "cd"
    write(home, {"one": "d"})
    assert paths() == "bc"
    git(space.root, "config", "core.excludesFile", "~/two")
    assert paths() == "bd"
    git(space.root, "add", "-f", "f/a")
    assert paths() == "abd"


def test_objects_that_another_process_erased_are_stored_again(space, watch):
    watched = watch(space)
    write(space.root, {"a/x": "kept on disk"})
    watched.snapshot()
    files, _ = object_files(space.store.path / "objects")
    erase_objects(Store(space.store.path), {oid for file in files for oid in file.oids})
    assert files_of(space.store, check(watched).tree) == {"a/x": b"kept on disk"}


def test_a_restore_by_another_process_is_seen(space, watch):
    first = space.snapshot({"a/x": "1", "b/y": "2"})
    watched = watch(space)
    shutil.rmtree(space.root / "a")
    write(space.root, {"b/y": "3", "c/z": "4"})
    check(watched)
    space.restore(first)
    assert check(watched) == first


def test_a_failed_snapshot_loses_no_change(space, watch, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    watched = watch(space)
    write(space.root, {"a/x": "1"})
    with pytest.raises(OverBudget):
        watched.snapshot(budget=SnapshotBudget(room=0))
    check(watched)
    write(space.root, {"a/x": "2"})
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(KorgError, match="Input/output"):
            watched.snapshot()
    assert files_of(space.store, check(watched).tree) == {"a/x": b"2"}


def test_paths_may_become_unreadable_and_readable_again(unprivileged, watch):
    write(unprivileged.root, {"a/b/x": "1", "c/y": "2"})
    watched = watch(unprivileged)
    for path, bits in (("a", 0), ("c/y", 0), ("a", 0o400), ("a", 0o700), ("c/y", 0o600)):
        (unprivileged.root / path).chmod(bits)
        check(watched)
        assert not watched.full
    write(unprivileged.root, {"a/b/x": "3"})
    check(watched)

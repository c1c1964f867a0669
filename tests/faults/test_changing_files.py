"""Another process rewrites, removes and replaces paths while korg scans them."""

import os
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from itertools import count, takewhile

import pytest

from korg.workspace.scan.watched import WatchedFolder
from tests.faults.scale import scaled
from tests.faults.scenes import check_store, files_to_store, stored_files
from tests.faults.victims import Victim
from tests.history.recordings import session
from tests.support.folders import remove, write
from tests.support.watchers import WATCHERS, use_watcher

OUTSIDE = b"a link leads here, out of the project"
NAMES = ("a", "b", "c")


def replace_by(kind, path, number, outside):
    spare = outside.with_name("spare")
    if kind == "file":
        spare.write_text(f"{path.name} {number}\n" * 50 + "end")
    remove(path)
    if kind == "file":
        spare.rename(path)
    elif kind == "folder":
        path.mkdir()
        for name in NAMES:
            replace_by("file", path / name, number, outside)
    elif kind == "link":
        path.symlink_to(outside)
    elif kind == "pipe":
        os.mkfifo(path)


def churn(root, outside, stop, dice):
    for number in takewhile(lambda _: not stop.exists(), count()):
        path = root / dice.choice(NAMES)
        if path.is_dir() and not path.is_symlink() and dice.random() < 0.3:
            path /= dice.choice(NAMES)
        kind = dice.choice(["file", "folder", "folder", "link", "link", "pipe", "nothing"])
        replace_by(kind, path, number, outside)
    return 0


@contextmanager
def churning(root, outside, dice):
    stop = outside.with_name("stop")
    write(outside, dict.fromkeys(NAMES, OUTSIDE))
    root.mkdir()
    meddler = Victim(lambda _: churn(root, outside, stop, dice)).start()
    try:
        yield
    finally:
        stop.touch()
        assert meddler.outcome().code == 0


# Only the system's own watcher: watchdog's emitter for Linux loses watches in such a churn.
@pytest.mark.parametrize("watched", [None, WATCHERS[0]])
def test_paths_may_change_vanish_or_change_type_during_a_scan(
    scene, dice, tally, watched, monkeypatch
):
    outside, steady = scene.place / "outside", files_to_store(scene.folder)
    with session(scene.folder) as recorder, ExitStack() as stack:
        recorder.observe()
        take = recorder.observe
        if watched:
            use_watcher(watched, monkeypatch)
            folder = WatchedFolder(scene.folder, recorder.project.store, recorder.folder.settings)
            take = stack.enter_context(closing(folder)).snapshot
        scans, snapshots = 0, set()
        with churning(scene.folder / "churn", outside, dice):
            while len(snapshots) < scaled(20, 250):
                scans += 1
                snapshots.add(take())
        assert stored_files(scene.folder, asdict(take())) == files_to_store(scene.folder)
    for snapshot in snapshots:
        files = stored_files(scene.folder, asdict(snapshot))
        assert steady.items() <= files.items()
        for path in files.keys() - steady.keys():
            whole = files[path].startswith(path[-1].encode()) and files[path].endswith(b"end")
            assert whole or files[path] == bytes(outside), (path, files[path])
    check_store(scene.folder)
    tally(f"{scans} scans gave {len(snapshots)} different snapshots")


def test_a_folder_that_turns_into_a_link_does_not_lead_outside(scene):
    outside, inner = scene.place / "outside", scene.folder / "src/inner"
    write(outside, dict.fromkeys(NAMES, OUTSIDE))
    write(inner, dict.fromkeys(NAMES, "inside"))

    def swap(done, _):
        if done == 1:
            replace_by("link", inner, 0, outside)

    with session(scene.folder, swap) as recorder:
        snapshot = asdict(recorder.observe())
    assert inner.is_symlink()
    assert OUTSIDE not in stored_files(scene.folder, snapshot).values()

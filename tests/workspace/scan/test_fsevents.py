"""korg's changes to watchdog's emitter for macOS, with batches that the test hands it."""

import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from korg.home import korg_home
from korg.workspace.scan import event_stream
from korg.workspace.scan.cookies import cookie_place
from korg.workspace.scan.event_stream import EventStream
from tests.support.folders import commit, write

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="There the real stream is tested.")
CREATED, MODIFIED, CLONED = 0x100, 0x1000, 0x400000


class Stream:
    """In place of watchdog's C class. It reports each cookie, and after it what is in `batch`."""

    def __init__(self, paths, latency):
        self.paths, self.batch, self.stopped = paths, [], threading.Event()
        Stream.last = self

    def run(self, callback, started):
        self.callback = callback
        started()
        self.stopped.wait()

    def stop(self):
        self.stopped.set()

    def touched(self, path):
        assert str(path.parent) in self.paths
        (paths, flags), self.batch = zip((str(path), CREATED), *self.batch, strict=True), []
        self.callback(paths, [1] * len(paths), flags, [0] * len(paths))


@pytest.fixture(autouse=True)
def as_on_macos(monkeypatch):
    monkeypatch.setitem(sys.modules, "_watchdog_fsevents", SimpleNamespace(Stream=Stream))
    from korg.workspace.scan.fsevents import mac_observer

    korg_home().mkdir(exist_ok=True)
    monkeypatch.setattr(event_stream, "observer_for", mac_observer)


@pytest.fixture
def stream(repo, monkeypatch):
    write(repo, {"a": "1"})
    commit(repo)
    touch = Path.touch

    def reporting(path, *args, **options):
        touch(path, *args, **options)
        Stream.last.touched(path)

    monkeypatch.setattr(Path, "touch", reporting)
    with closing(EventStream(repo)) as stream:
        yield stream


def read(stream, *batch):
    Stream.last.batch = batch
    return stream.read(time.monotonic() + 20)


def test_all_of_a_cookies_batch_comes_before_it(stream, repo):
    a, b, c = (f"{repo}/{name}" for name in "abc")
    # They have one inode, as hard links do.
    found = read(stream, (a, MODIFIED), (b, CREATED), (c, CLONED))
    assert found == [(a, False), (b, True), (c, True)]
    assert Stream.last.paths[0] == str(repo)


def test_dropped_events_are_passed_on(stream, repo):
    for notice in ("", 0), *((str(repo), flag) for flag in (0x1, 0x2, 0x4, 0x8, 0x40, 0x80)):
        assert (read(stream, notice), read(stream), stream.is_sound()) == (None, [], True)
    assert (read(stream, (str(repo), 0x20)), stream.is_sound()) == (None, False)


def test_cookies_leave_no_trace(stream, repo):
    before = repo.stat().st_mtime_ns
    assert read(stream) == []
    stream.close()
    assert (repo.stat().st_mtime_ns, list(korg_home().glob("korg-cookies-*"))) == (before, [])


def test_a_stream_without_its_cookies_folder_is_spent(stream):
    shutil.rmtree(Stream.last.paths[1])
    assert (read(stream), stream.is_sound()) == (None, False)


def test_a_stream_that_the_system_refuses_is_an_os_error(repo, monkeypatch):
    def refuse(*_):
        raise SystemError("Cannot start fsevents stream.")

    monkeypatch.setattr(Stream, "run", refuse)
    with pytest.raises(OSError, match="did not start"):
        EventStream(repo)


@pytest.mark.parametrize("home", ["on another volume", "in the project"])
def test_a_cookie_lies_outside_the_project_on_its_volume(folder, monkeypatch, tmp_path, home):
    if home == "on another volume" and not os.path.ismount("/dev/shm"):
        pytest.skip("No second volume is at hand.")
    with tempfile.TemporaryDirectory(dir=folder if "project" in home else "/dev/shm") as place:
        monkeypatch.setenv("KORG_HOME", place)
        monkeypatch.setattr(tempfile, "tempdir", place)
        with pytest.raises(OSError, match="No place"):
            EventStream(folder)
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        assert cookie_place(folder) == tmp_path

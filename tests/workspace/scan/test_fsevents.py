"""What FSEvents does that inotify does not. Each fault is put between the stream and korg."""

import os
import shutil
import tempfile
import unicodedata
from pathlib import Path

import pytest

from korg.home import korg_home
from korg.workspace.scan import event_stream, fsevents
from korg.workspace.scan.event_stream import EventStream
from tests.support.folders import commit, write
from tests.workspace.scan.watching import check

pytestmark = pytest.mark.parametrize("watcher", ["fsevents"], indirect=True)


@pytest.fixture
def faults(monkeypatch):
    """Each function in this list rewrites each batch of paths and flags."""
    gather, rewrites = EventStream._gather, []

    def faulty(stream, paths, inodes, flags, ids):
        events = list(zip(paths, flags, strict=True))
        for rewrite in rewrites:
            events = rewrite(events)
        gather(stream, [path for path, _ in events], inodes, [flag for _, flag in events], ids)

    monkeypatch.setattr(EventStream, "_gather", faulty)
    return rewrites


def cookies(events):
    return [event for event in events if "korg-cookies" in event[0]]


@pytest.mark.parametrize("flag", [0x1, 0x2, 0x4, 0x8, 0x20, 0x40, 0x80, "no path"])
def test_dropped_events_bring_a_full_scan(space, watch, faults, flag):
    write(space.root, {"a/x": "1"})
    watched = watch(space)
    notice = ("", 0) if flag == "no path" else (f"{space.root}/not/watched", flag)
    faults.append(lambda events: [notice, *cookies(events)])
    write(space.root, {"a/x": "2"})
    check(watched)
    assert watched.full
    faults.clear()
    check(watched)
    check(watched)
    assert not watched.full


def test_a_cookie_that_is_late_brings_a_full_scan(space, watch, faults, monkeypatch):
    write(space.root, {"a/x": "1"})
    watched = watch(space)
    monkeypatch.setattr(fsevents, "SECONDS_TO_CATCH_UP", 0.02)
    faults.append(lambda events: [])
    write(space.root, {"a/x": "2"})
    check(watched)
    assert watched.full


def test_writes_that_cookies_overtake_are_in_the_snapshot(space, watch, faults):
    write(space.root, {"a/x": "1", "b/x": "1", "c/x": "1"})
    watched, held, seen = watch(space), {}, set()

    def one_after_each_cookie(events):
        held.update(event for event in events if event[0].endswith("/x"))
        new = {path for path, _ in cookies(events)} - seen
        seen.update(new)
        return cookies(events) + ([held.popitem()] if new and len(seen) > 1 and held else [])

    faults.append(one_after_each_cookie)
    write(space.root, {"a/x": "2", "b/x": "2", "c/x": "2"})
    check(watched)
    assert watched.listed == ["a/", "b/", "c/"]


def test_cookies_alone_do_not_earn_trust(space, watch, faults):
    faults.append(cookies)
    watched = watch(space)
    write(space.root, {"a/x": "1"})
    check(watched)
    assert watched.full


def test_a_burst_brings_a_full_scan(space, watch, monkeypatch):
    watched = watch(space)
    monkeypatch.setattr(event_stream, "MOST_EVENTS", 10)
    write(space.root, {f"a/{number}": "" for number in range(20)})
    check(watched)
    assert watched.full


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_path_may_come_in_another_case_and_form(space, watch, faults, form):
    write(space.root, {"Café/x": "1", "Cafe\u0301s/in/x": "1", "other/x": ""})
    watched = watch(space)
    faults.append(
        lambda events: (
            cookies(events)
            + [
                (unicodedata.normalize(form, path.upper()), flag)
                for path, flag in set(events) - set(cookies(events))
            ]
        )
    )
    write(space.root, {"Café/x": "2", "Cafe\u0301s/in/x": "2"})
    check(watched)
    assert "other/" not in watched.listed


def test_a_file_that_was_open_before_the_watch_is_followed(space, watch, monkeypatch):
    write(space.root, {"data/app.db": "1"})
    monkeypatch.chdir(space.root)
    with open("data/app.db", "ab", buffering=0) as file:
        watched = watch(space)
        file.write(b"2")
        assert space.store.read_file(check(watched).tree, "data/app.db") == b"12"
        assert watched.listed == ["data/"]


def test_cookies_leave_no_trace_in_the_project(repo, space, watch):
    write(space.root, {"a/x": "1"})
    commit(space.root)

    def times():
        return {path: path.lstat().st_mtime_ns for path in (repo, *repo.rglob("*"))}

    before, watched = times(), watch(space)
    watched.snapshot()
    assert (watched.listed, times()) == ([], before)
    (folder,) = korg_home().glob("korg-cookies-*")
    shutil.rmtree(folder)
    for text in "234":
        write(space.root, {"a/x": text})
        check(watched)
    assert not watched.full
    watched.close()
    assert not folder.exists()


@pytest.mark.parametrize("home", ["on another volume", "in the project"])
def test_a_cookie_lies_outside_the_project_on_its_volume(space, watch, monkeypatch, tmp_path, home):
    if home == "on another volume" and not Path("/dev/shm").is_mount():
        pytest.skip("No second volume is at hand.")
    inside = "/dev/shm" if home == "on another volume" else space.root
    with tempfile.TemporaryDirectory(dir=inside) as place:
        monkeypatch.setenv("KORG_HOME", place)
        monkeypatch.setattr(tempfile, "tempdir", place)
        # With no place for one, each scan is full.
        watched = watch(space)
        check(watched)
        assert watched.full
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        check(watched)
        check(watched)
        assert (watched.full, os.listdir(place)) == (False, [])


def test_with_no_stream_left_every_scan_is_full(space, watch, monkeypatch):
    import _watchdog_fsevents

    class Refused:
        def __init__(self, paths, latency):
            pass

        def run(self, callback, started):
            raise SystemError("Cannot start fsevents stream.")

        def stop(self):
            pass

    monkeypatch.setattr(_watchdog_fsevents, "Stream", Refused)
    watched = watch(space)
    write(space.root, {"a/x": "1"})
    check(watched)
    assert watched.full

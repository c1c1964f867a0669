"""What FSEvents does that inotify does not. Each fault is put between watchdog and korg."""

import unicodedata

import pytest
from watchdog.events import EventsLostEvent, FileModifiedEvent

from korg.durable import TEMP_PREFIX
from korg.workspace.scan import event_stream, stream_watcher
from korg.workspace.scan.event_stream import EventStream
from tests.support.folders import write
from tests.workspace.scan.watching import check

pytestmark = pytest.mark.parametrize("watcher", ["watchdog"], indirect=True)


@pytest.fixture
def faults(monkeypatch):
    """Each function in this list turns each event into the events that korg gets."""
    gather, rewrites = EventStream.on_any_event, []

    def faulty(stream, event):
        for each in rewrites[0](event) if rewrites else [event]:
            gather(stream, each)

    monkeypatch.setattr(EventStream, "on_any_event", faulty)
    return rewrites


def cookie(event):
    return [event] if TEMP_PREFIX in event.src_path else []


def test_dropped_events_bring_a_full_scan(space, watch, faults):
    write(space.root, {"a/x": "1"})
    watched = watch(space)
    faults.append(lambda event: cookie(event) or [EventsLostEvent(f"{space.root}/not/watched")])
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
    monkeypatch.setattr(stream_watcher, "SECONDS_TO_CATCH_UP", 0.02)
    faults.append(lambda event: [])
    write(space.root, {"a/x": "2"})
    check(watched)
    assert watched.full


def test_writes_that_cookies_overtake_are_in_the_snapshot(space, watch, faults):
    write(space.root, {"a/x": "1", "b/x": "1", "c/x": "1"})
    watched, held, seen = watch(space), {}, set()

    def one_after_each_cookie(event):
        if event.src_path.endswith("/x"):
            held[event.src_path] = FileModifiedEvent(event.src_path)
        is_new = cookie(event) and event.src_path not in seen
        seen.update(each.src_path for each in cookie(event))
        late = [held.popitem()[1]] if is_new and len(seen) > 1 and held else []
        return late + cookie(event)

    faults.append(one_after_each_cookie)
    write(space.root, {"a/x": "2", "b/x": "2", "c/x": "2"})
    check(watched)
    assert watched.listed == ["a/", "b/", "c/"]


def test_cookies_alone_do_not_earn_trust(space, watch, faults):
    faults.append(cookie)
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

    def respelled(event):
        return [type(event)(unicodedata.normalize(form, event.src_path.upper()))]

    faults.append(lambda event: cookie(event) or respelled(event))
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


def test_a_watcher_that_has_stopped_is_started_again(space, watch):
    watched = watch(space)
    (emitter,) = watched._watcher._stream._observer.emitters
    emitter.stop()
    write(space.root, {"a/x": "1"})
    check(watched)
    assert watched.full
    check(watched)
    assert not watched.full

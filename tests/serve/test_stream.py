"""The stream of events, and stopping the server under it."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import pytest
from httpx_sse import connect_sse

from korg.history.project.stores import open_project
from korg.ledger.events import Draft
from tests.support.projects import recorded
from tests.support.serving import serving


@contextmanager
def following(served, last=None, **params):
    """As a browser does it: the token is in the URL."""
    options = {"headers": {"Last-Event-ID": last} if last else {}}
    options["params"] = params | {"token": served.token}
    with connect_sse(served.anonymous, "GET", "/api/events", **options) as source:
        yield source.iter_sse()


def add_notes(folder, number, fields):
    with open_project(folder) as project:
        for _ in range(number):
            project.ledger.append(Draft("Note", fields))


def test_it_follows_any_writer_from_before_there_is_a_ledger(folder, korg):
    with serving(folder) as served, following(served) as early:
        korg("exec", "--", "true")
        with following(served) as late:
            seq = served.append(args={"text": "a\n\ndata: b\r\u2028"})
            assert next(late).id == str(seq)
        frames = list(islice(early, seq))
        assert [frame.json() for frame in frames] == recorded()
        assert {frame.event for frame in frames} == {"message"}
        served.get("/api/events", 400, after=seq + 1)
        assert served.http.get("/api/events", headers={"Last-Event-ID": "x"}).status_code == 400


def test_reconnecting_while_others_write_loses_and_repeats_nothing(folder):
    with serving(folder) as served, ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(add_notes, folder, 150, {}) for _ in range(2)]
        seen = []
        while len(seen) < 301:
            with following(served, seen[-1] if seen else None, after=0) as frames:
                seen += [frame.id for frame in islice(frames, 43)]
        for writer in writers:
            writer.result()
    assert seen == [str(envelope["seq_id"]) for envelope in recorded()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_it_stops_quietly_with_a_stream_open(folder, number):
    with serving(folder) as served, following(served) as frames:
        served.append()
        next(frames)
        assert served.stop(number).splitlines()[1:] in ([], ["Interrupted."])
        assert served.process.returncode == 130


def test_a_client_that_stopped_reading_holds_up_nobody(folder):
    add_notes(folder, 300, {"args": {"path": "-" * 30_000}})
    with serving(folder) as served, socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", served.port))
        ask = f"GET /api/events?after=0&token={served.token} HTTP/1.1\r\nHost: localhost\r\n\r\n"
        stalled.sendall(ask.encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        with following(served, after=0) as frames:
            seq = served.append()
            assert [int(frame.id) for frame in islice(frames, seq)] == list(range(1, seq + 1))
        assert served.stop().splitlines()[1:] in ([], ["Interrupted."])

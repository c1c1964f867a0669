import gzip
import http.client
import json
import socket
import threading
import zlib
from types import SimpleNamespace

import brotli
import pytest

from korg.capture.proxy import decoding, recorder
from korg.history.record.recorder import Recorder
from tests.support.projects import eventually, fields
from tests.support.proxying import JSON, Served, data, proxying, scripted_upstream, whole

CHAT = "/v1/chat/completions"
HELLO = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
HI = {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}
PIECE = data({"choices": [{"delta": {"content": "h"}}]})
END = data({"choices": [{"delta": {}, "finish_reason": "stop"}]}) + "data: [DONE]\n\n"
PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": lambda raw: decoding.zstd.compress(raw[:9]) + decoding.zstd.compress(raw[9:]),
}


def test_any_method_and_path_pass_unchanged_but_for_hop_by_hop_headers(proxy, upstream):
    target, body = "/a/../b%2Fc//d?x=%7e&y={1}", bytes(range(256)) * 1000
    kept = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("date", "then"), ("server", "theirs")]
    served = Served([body], "x/y", 418, [*kept, ("connection", "x-hop"), ("x-hop", "1")])
    sent = {"X-Mine": "1", "Connection": "close, x-hop", "X-Hop": "1", "Accept-Encoding": "br"}

    response = proxy.open(target, body, served, sent, "PATCH")

    assert (response.status, response.read()) == (418, body)
    framing = ("transfer-encoding", "connection")
    headers = [header for header in response.getheaders() if header[0].lower() not in framing]
    assert headers == [("content-type", "x/y"), *kept]
    proxy.send("/upload", iter([b"in ", b"chunks"]), whole({}))
    (method, path, headers, received), upload = upstream.seen
    assert (method, path, received) == ("PATCH", target, body)
    assert dict(headers) == {
        "host": upstream.url.removeprefix("http://"),
        "content-length": str(len(body)),
        "x-mine": "1",
        "accept-encoding": "br",
    }
    assert upload[3] == b"in chunks"
    assert "cookie" not in dict(upload[2])
    assert proxy.app.unknown == 2
    assert proxy.project.ledger.last() is None


def test_no_target_host_or_redirect_leads_to_another_server(proxy, upstream):
    with scripted_upstream() as other:
        address = other.url.removeprefix("http://")
        proxy.send(f"{other.url}/x?y", None, whole({}), {"Host": address}, "GET")
        proxy.send(f"/@{address}/x", None, whole({}), method="GET")
        moved = Served([], status=307, headers=[("location", other.url)])
        response = proxy.open("/x", None, moved, method="GET")
        assert (response.status, response.getheader("location")) == (307, other.url)
        assert proxy.open(address, None, whole({}), method="CONNECT").status == 400
        assert proxy.open(f"@{address}/x", None, whole({}), method="GET").status == 400
        assert [seen[1] for seen in upstream.seen] == ["/x?y", f"/@{address}/x", "/x"]
        assert other.seen == []


def test_web_pages_and_websockets_are_turned_away(proxy, upstream):
    for headers, status in [
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Connection": "Upgrade", "Upgrade": "websocket"}, 426),
    ]:
        assert proxy.open("/v1/responses", None, whole({}), headers, "GET").status == status
    assert upstream.seen == []


def test_the_first_chunk_arrives_before_the_upstream_has_finished(proxy):
    go_on = threading.Event()
    response = proxy.open(CHAT, HELLO, Served([PIECE, lambda _: go_on.wait(30), END]))
    assert response.read(len(PIECE)) == PIECE.encode()
    go_on.set()
    assert response.read() == END.encode()


def test_compressed_bodies_pass_untouched_and_are_recorded(proxy, upstream):
    for encoding, pack in PACKERS.items():
        asked = pack(json.dumps({"messages": [{"role": "user", "content": encoding}]}).encode())
        packed = pack((PIECE * 3 + END).encode())
        served = Served([packed[:20], packed[20:]], headers=[("content-encoding", encoding)])
        assert proxy.send(CHAT, asked, served, {"Content-Encoding": encoding}) == packed
        assert upstream.seen[-1][3] == asked
    assert [prompt["args"]["prompt"] for prompt in fields("user_prompt")] == list(PACKERS)
    assert [turn["result"]["text"] for turn in fields("llm_inference")] == ["hhh"] * 4


@pytest.mark.parametrize("encoding", PACKERS)
def test_decompression_stops_at_the_limit(encoding, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 1000)
    with pytest.raises(decoding.Unreadable):
        decoding.Copy(encoding).feed(PACKERS[encoding](bytes(100_000)))


def test_a_client_that_hangs_up_cancels_the_upstream(proxy):
    closed = []
    response = proxy.open(CHAT, HELLO, Served([PIECE, lambda peer: closed.append(peer.recv(1))]))
    response.read(len(PIECE))
    response.close()
    assert eventually(lambda: closed, 20) == [b""]
    [turn] = eventually(lambda: fields("llm_inference"), 20)
    assert not turn["success"]
    assert turn["result"] == {"text": "h", "error": "The client hung up."}


def test_an_upstream_that_breaks_off_does_so_for_the_client_too(proxy):
    with pytest.raises(http.client.IncompleteRead):
        proxy.send(CHAT, HELLO, Served([PIECE], broken_off=True))
    assert fields("llm_inference")[0]["result"]["error"] == "The upstream broke off."


def test_an_unreachable_upstream_is_a_502_and_a_failed_turn(folder):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nobody = SimpleNamespace(url=f"http://127.0.0.1:{deaf.getsockname()[1]}", script=[])
        with proxying(folder, nobody) as proxy:
            response = proxy.open(CHAT, HELLO, None)
            assert response.status == 502
            assert "No answer from 127.0.0.1" in json.load(response)["error"]["message"]
    assert [call["success"] for call in fields("AgentToolCall")] == [True, False]


def test_what_cannot_be_read_is_forwarded_and_becomes_a_gap(proxy, upstream, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 1000)
    long = json.dumps(HELLO | {"padding": "x" * 200_000}).encode()
    cases = [
        (b"{not json", whole(HI), "request: it is not a JSON object"),
        (b'{"messages": [1]}', whole(HI), "request: AttributeError"),
        (long, whole(HI), "request: it is too long"),
        (HELLO, Served([PIECE] * 40), "reply: it is over"),
        (HELLO, Served(["data: {oops\n\n", END]), "reply: one of its events is not JSON"),
        (HELLO, Served(["<html>"], "text/html"), "reply: it is in no known format"),
        (HELLO, whole({"choices": 3}), "reply: TypeError"),
        (HELLO, Served(["?"], JSON, headers=[("content-encoding", "new")]), "Encoding is unknown"),
    ]
    for number, (body, served, reason) in enumerate(cases):
        assert proxy.send(CHAT, body, served) == "".join(served.parts).encode()
        assert reason in fields("Gap")[number]["reason"]
    assert upstream.seen[2][3] == long


def test_a_store_that_cannot_be_written_leaves_the_traffic_alone(proxy, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as broken:
        broken.setattr(Recorder, "record", full)
        assert json.loads(proxy.send(CHAT, HELLO, whole(HI))) == HI
    assert "No space left" in proxy.notices[0]
    proxy.send(CHAT, HELLO, whole(HI))
    assert [gap["reason"] for gap in fields("Gap")] == [
        "The proxy could not write to the store 2 times."
    ]
    assert len(fields("llm_inference")) == 1


def test_a_store_that_stays_locked_delays_a_reply_only_so_long(proxy, monkeypatch):
    monkeypatch.setattr(recorder, "PATIENCE_SECONDS", 0.05)
    with proxy.project.lock.held():
        assert json.loads(proxy.send(CHAT, HELLO, whole(HI))) == HI
    proxy.app.recorder.submit(lambda: None).result()
    assert "before its snapshot" in fields("Gap")[0]["reason"]

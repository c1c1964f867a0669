"""What the real clients printed, read as turns and calls."""

import pytest

from korg.agents.registry import agent_named
from korg.runtime.headless.streams import Stream
from korg.runtime.protocol.messages import ClientCall, ClientReply


@pytest.fixture
def sample(public_data):
    return lambda client, name: (public_data / "clients" / client / f"{name}.jsonl").read_bytes()


def read(client, data, size=1 << 16):
    stream = Stream(agent_named(client, "headless").headless)
    early = [each for at in range(0, len(data), size) for each in stream.feed(data[at : at + size])]
    return stream, early + stream.close()


def tokens(heard):
    turns = [each for each in heard if isinstance(each, ClientReply)]
    return sum(t.usage.input or 0 for t in turns), sum(t.usage.output or 0 for t in turns)


@pytest.mark.parametrize(
    ("client", "calls", "failed", "total"),
    [("claude", 12, 1, (5118, 504)), ("codex", 9, 1, (3647, 378)), ("gemini", 8, 0, (4055, 490))],
)
def test_each_call_and_token_is_counted_once(sample, client, calls, failed, total):
    data = sample(client, "main/stream-1")
    stream, heard = read(client, data)

    done = [each.success for each in heard if isinstance(each, ClientCall)]
    assert (len(done), done.count(False), tokens(heard)) == (calls, failed, total)
    assert (stream.claim, stream.failure, stream.ended) == ("Fixed add().", "", True)
    noisy = b'A warning\n[1]\n{"type": "result"\n\xff\n' + data.replace(b"\n", b"\r\n").rstrip()
    assert read(client, noisy, size=7)[1] == heard


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_calls_are_heard_before_the_run_ends(sample, client):
    data = sample(client, "main/stream-1")
    stream = Stream(agent_named(client, "headless").headless)

    early = stream.feed(data[: data.rstrip().rindex(b"\n") + 1])

    calls = [each for each in read(client, data)[1] if isinstance(each, ClientCall)]
    assert [each for each in early if isinstance(each, ClientCall)] == calls
    assert not stream.ended


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_an_api_error_is_a_failure_and_no_claim(sample, client):
    stream, _ = read(client, sample(client, "guards/stream-2"))

    assert "scripted failure" in stream.failure
    assert stream.claim == ""


def test_a_call_that_never_ended_did_not_succeed(sample):
    data = sample("gemini", "main/stream-1")

    _, heard = read("gemini", data[: data.index(b'{"type":"tool_result"')])

    assert heard[-1] == ClientCall("read_file", {"file_path": "calc.py"}, {}, False)

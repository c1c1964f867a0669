"""What every provider does alike when its server answers."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from korg.runtime.providers.base import Message, ToolCall, ToolSpec, ToolsUnsupported
from tests.support.model_server import ModelServer, call, fail, messages, say

READ = ToolSpec("read", "Read a file.", {"type": "object", "properties": {}})


@pytest.mark.parametrize("stream", [True, False])
def test_text_calls_and_counts_arrive(provider, stream, connect, ask):
    answer = say("Let me look.", usage=(30, 9)) + call("read", path="a.py") + call("check")
    with ModelServer([answer], stream=stream) as server:
        reply = ask(connect(provider, server.url), tools=[READ])
    assert server.requests[0]["stream"] is True
    assert (reply.text, reply.model, reply.cut_off) == ("Let me look.", "m", False)
    assert [(c.name, c.arguments) for c in reply.calls] == [
        ("read", {"path": "a.py"}),
        ("check", {}),
    ]
    assert len({c.id for c in reply.calls}) == 2
    assert (reply.usage.input, reply.usage.output) == (30, 9)


def test_any_text_arrives_unchanged(provider, connect, ask):
    def echo(request):
        text = messages(request)[0][1]
        return say(text) + call("write", text=text)

    with ModelServer(echo) as server:
        model = connect(provider, server.url)

        @settings(max_examples=15)
        @given(st.text())
        def check(text):
            text = f"é\u2028\x85\r\n\ndata: [DONE]{text}"
            reply = ask(model, [Message("user", text)])
            assert (reply.text, reply.calls[0].arguments) == (text, {"text": text})

        check()


def test_counts_that_the_server_leaves_out_are_not_made_up(provider, connect, ask):
    with ModelServer([say("Hi", usage=None)]) as server:
        reply = ask(connect(provider, server.url))
    assert (reply.usage.input, reply.usage.output) == (None, None)


def test_a_reply_at_the_output_limit_is_marked(provider, connect, ask):
    with ModelServer([say("def f(", cut_off=True)]) as server:
        reply = ask(connect(provider, server.url))
    assert (reply.text, reply.cut_off) == ("def f(", True)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_call_that_the_limit_fell_in_is_dropped(provider, stream, connect, ask):
    answer = call("read", path="a") + call("write", text="def f(") + say("", cut_off=True)
    with ModelServer([answer], stream=stream) as server:
        reply = ask(connect(provider, server.url))
    assert [c.name for c in reply.calls] == ["read"]


def test_a_conversation_with_calls_is_sent_in_order(provider, connect, ask):
    calls = (ToolCall("c1", "read", {"path": "a"}), ToolCall("c2", "read", {"path": "b"}))
    history = [
        Message("system", "Fix bugs."),
        Message("user", "Go."),
        Message("assistant", "", calls),
        Message("tool", "A", call_id="c1", tool="read"),
        Message("tool", "B", call_id="c2", tool="read"),
        Message("user", "The check fails."),
    ]
    with ModelServer([say("Done")]) as server:
        ask(connect(provider, server.url), history, [READ])
    assert messages(server.requests[0]) == [(m.role, m.text) for m in history]
    assert json.dumps(server.requests[0]).count('"c2"') == 2


def test_a_file_name_that_is_not_utf8_can_be_sent(provider, connect, ask):
    with ModelServer([say("Hi")]) as server:
        ask(connect(provider, server.url), [Message("user", "caf\udce9.py")])
    assert messages(server.requests[0]) == [("user", "caf?.py")]


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/", " "])
def test_a_base_url_works_with_or_without_v1(provider, suffix, connect, ask):
    with ModelServer([say("Hi")]) as server:
        assert ask(connect(provider, server.url + suffix)).text == "Hi"


def test_the_key_is_sent_only_when_there_is_one(provider, connect, ask):
    with ModelServer([say("Hi")] * 2) as server:
        ask(connect(provider, server.url, endpoint={"api_key": "secret\r\n"}))
        ask(connect(provider, server.url))
    name, value = (
        ("x-api-key", "secret") if provider == "anthropic" else ("authorization", "Bearer secret")
    )
    assert [headers.get(name) for headers in server.headers] == [value, None]


def test_a_server_that_refuses_tools_is_remembered(provider, connect, ask, retries):
    with ModelServer([say("Hi")], tools=False) as server:
        model = connect(provider, server.url)
        with pytest.raises(ToolsUnsupported):
            ask(model, tools=[READ])
        assert not model.takes_tools()
        assert ask(model).text == "Hi"
    assert "tools" not in server.requests[1]
    assert retries == []


def test_a_compressed_and_indented_body_is_read(connect, ask):
    body = json.dumps({"choices": [{"message": {"content": "Hi"}}]}, indent=2).encode()
    with ModelServer([fail(200, gzip.compress(body), {"content-encoding": "gzip"})]) as server:
        assert ask(connect("openai", server.url)).text == "Hi"


def test_a_local_server_is_not_reached_through_the_proxy(connect, ask, monkeypatch):
    with ModelServer([say("Hi")]) as server, ModelServer([]) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert ask(connect("openai", server.url)).text == "Hi"

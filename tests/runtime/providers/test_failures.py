"""Each way of failing has its own message, and only some are worth a retry."""

import socket
import time
from email.utils import formatdate

import pytest

from korg.runtime.providers.base import PromptTooLong, ProviderError
from tests.support.model_server import ModelServer, broken_stream, dribble, fail, hang, say

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def failure(ask):
    def failure(model, **options):
        with pytest.raises(ProviderError) as caught:
            ask(model, **options)
        assert caught.value.hint
        return caught.value

    return failure


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (401, "Unauthorized", "bad_key"),
        (400, {"code": "invalid", "error": "Incorrect API key provided: xa***yz"}, "bad_key"),
        (404, {"error": "model 'm' not found"}, "missing_model"),
        (404, error("The model `m` does not exist", code="model_not_found"), "missing_model"),
        (404, {"error": {"type": "not_found_error", "message": "model: m"}}, "missing_model"),
        (404, b"404 page not found", "refused"),
        (403, "Region not served", "refused"),
        (429, error("You exceeded your quota", code="insufficient_quota"), "out_of_quota"),
        (400, "Your credit balance is too low", "out_of_quota"),
        (400, error("Too many tokens", code="context_length_exceeded"), "too_long"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "too_long"),
        (400, error("Try increasing it", type="exceed_context_size_error"), "too_long"),
        (400, "This model's maximum prompt length is 131072", "too_long"),
        (429, error("Request too large for m", code="rate_limit_exceeded"), "too_long"),
        (400, "The input token count (9) exceeds the maximum number of tokens", "too_long"),
        (400, "Please reduce the length of the messages or completion", "too_long"),
        (413, b"<html>", "too_long"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', "no_tools"),
        (500, "tools param requires --jinja flag", "no_tools"),
        (404, "No endpoints found that support tool use", "no_tools"),
        (400, "Unknown parameter: 'tools[0].colour'", "refused"),
        (400, "temperature must be at most 2", "refused"),
        (500, {"error": "model requires more system memory (9 GiB)"}, "refused"),
        (200, b"<html>Welcome</html>", "bad_reply"),
        (200, b"\xff\xfe", "bad_reply"),
        (200, b"[1, 2]", "bad_reply"),
        (200, {"hello": "world"}, "bad_reply"),
    ],
)
def test_a_failure_that_would_repeat_is_named_and_not_retried(status, body, kind, connect, failure):
    for provider in ("ollama", "openai", "anthropic"):
        with ModelServer([fail(status, body)]) as server:
            found = failure(connect(provider, server.url))
        assert (found.kind, found.retryable, len(server.requests)) == (kind, False, 1)
        assert isinstance(found, PromptTooLong) == (kind == "too_long")


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (fail(429, "Slow down"), "rate_limited"),
        (fail(503, b"<html>"), "overloaded"),
        (fail(529, error("Overloaded", type="overloaded_error")), "overloaded"),
        (
            fail(200, b'data: {"error": "Overloaded"}\n\n', {"content-type": "text/event-stream"}),
            "overloaded",
        ),
        (broken_stream(), "cut_off"),
        (broken_stream(cleanly=True), "cut_off"),
        (fail(200, b'{"model": "m", "mess'), "cut_off"),
        (fail(200, b""), "cut_off"),
    ],
)
def test_a_passing_failure_is_retried_from_the_start(provider, answer, kind, connect, ask, retries):
    with ModelServer([answer, say("Whole")]) as server:
        assert ask(connect(provider, server.url)).text == "Whole"
    assert retries == [(kind, 1, 0.001)]


def test_retries_back_off_and_end(connect, failure, retries):
    with ModelServer(lambda _: fail(503)) as server:
        found = failure(connect("openai", server.url, max_retries=4, max_delay_ms=5))
    assert (found.kind, len(server.requests)) == ("overloaded", 5)
    assert [retry[1:] for retry in retries] == [(1, 0.001), (2, 0.002), (3, 0.004), (4, 0.005)]


@pytest.mark.parametrize(("header", "delay"), [("0.2", 0.2), ("soon", 0.001), ("-5", 0.001)])
def test_retry_after_is_waited_for(header, delay, connect, ask, retries):
    with ModelServer([fail(429, headers={"Retry-After": header}), say("Hi")]) as server:
        started = time.monotonic()
        ask(connect("openai", server.url, max_delay_ms=5))
        assert time.monotonic() - started >= delay
    assert retries == [("rate_limited", 1, delay)]


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_past_the_deadline_is_not_begun(as_date, connect, failure, retries):
    header = formatdate(time.time() + 3600, usegmt=True) if as_date else "3600"
    with ModelServer([fail(429, headers={"Retry-After": header})]) as server:
        found = failure(connect("anthropic", server.url))
    assert (found.kind, retries) == ("rate_limited", [])
    assert found.retry_after == pytest.approx(3600, abs=60)


def test_a_server_that_is_not_running_is_reported_at_once(provider, connect, failure, retries):
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{idle.getsockname()[1]}"
        found = failure(connect(provider, f"http://me:hunter2@{address}"))
    assert (found.kind, retries) == ("unreachable", [])
    assert f"http://{address}" in found.message
    assert "hunter2" not in found.message
    assert ("ollama serve" in found.hint) == (provider == "ollama")


def test_a_server_that_stops_midway_gets_time_to_come_back(connect, ask, failure, retries):
    with ModelServer([say("Hi")]) as server:
        model = connect("ollama", server.url)
        ask(model)
    assert failure(model).kind == "unreachable"
    assert len(retries) == 3


@pytest.mark.parametrize("answer", [hang(), dribble()])
def test_the_deadline_ends_a_reply_that_never_would(provider, answer, connect, failure):
    with ModelServer([answer]) as server:
        found = failure(connect(provider, server.url), seconds=0.3)
    assert found.kind == "timeout"
    assert "max_seconds" in found.hint


def test_a_silent_server_times_out(connect, failure):
    with ModelServer([hang()]) as server:
        found = failure(connect("openai", server.url, timeout_seconds=0.1))
    assert found.kind == "timeout"
    assert "timeout_seconds" in found.hint


def test_a_reply_past_the_size_limit_is_refused(connect, failure):
    with ModelServer([fail(200, b" " * 65 * 2**20)]) as server:
        assert "larger than 64 MB" in failure(connect("openai", server.url)).message


@pytest.mark.parametrize("status", [200, 400, 401, 403, 429, 500])
@pytest.mark.parametrize("padding", [0, 270])
def test_a_servers_words_bring_no_key_and_no_escape_code(status, padding, connect, failure):
    with ModelServer([fail(status, f"\x1b[2J\n{'x' * padding} {KEY}")]) as server:
        found = failure(connect("openai", server.url, endpoint={"api_key": KEY}, max_retries=0))
    assert KEY[:8] not in found.message + found.hint
    assert found.message.isprintable()


def test_a_redirect_does_not_take_the_key_elsewhere(connect, failure):
    with ModelServer([say("Hi")]) as other:
        moved = fail(307, b"", {"location": f"{other.url}/v1/messages"})
        with ModelServer([moved]) as server:
            found = failure(connect("anthropic", server.url, endpoint={"api_key": KEY}))
    assert (found.kind, other.requests) == ("refused", [])

import pytest

from korg.history.events import AgentToolCall, Usage, body_of
from korg.ledger.events import Event

CACHED = {"cached_tokens": 50_000}
BRIDGED = {"cache_read_tokens": 50_000, "cache_creation_tokens": 0}


def stored_usage(args, result, imported=None, tool="llm_inference"):
    call = AgentToolCall("agent:a", tool, args, result, imported=imported)
    return body_of(Event(call.fields())).usage


@pytest.mark.parametrize(
    ("imported", "args", "result"),
    [
        ("claude-transcript", {"prompt_tokens": 6}, CACHED | {"cache_write_tokens": 0}),
        ("claude-stream", {"prompt_tokens": 6}, {"cached_tokens": 1, "cache_write_tokens": 49_999}),
        ("codex-rollout", {"prompt_tokens": 50_006}, CACHED),
        ("gemini-chat", {"prompt_tokens": 50_006}, CACHED),
        ("korg-0.1", {"prompt_tokens": 6} | BRIDGED, {}),
        ("korg-0.1", {"prompt_tokens": 50_006} | BRIDGED, {}),
        ("korg-0.1", {"prompt_tokens": 50_000, "uncached_input_tokens": 6} | BRIDGED, {}),
        # The proxy, the providers, outside agents and the Python API store only the sum.
        (None, {"prompt_tokens": 50_006}, {}),
    ],
)
def test_a_released_event_counts_the_same_from_every_source(imported, args, result):
    usage = stored_usage(args, result | {"completion_tokens": 100}, imported)
    assert (usage.input, usage.output, usage.total) == (50_006, 100, 50_106)


def test_a_claude_import_leaves_the_cache_out_even_when_it_is_the_smaller_part():
    args, result = {"prompt_tokens": 900}, {"cached_tokens": 100}
    assert stored_usage(args, result, "claude-transcript").input == 1000
    assert stored_usage(args, result, "codex-rollout").input == 900


@pytest.mark.parametrize("imported", [None, "claude-transcript", "gemini-chat"])
def test_what_is_written_reads_back_whatever_the_source(imported):
    usage = Usage.from_uncached(6, 50_000, 100, None) + Usage(thinking=40)
    assert usage.args()["prompt_tokens"] == 50_006
    assert usage.result()["completion_tokens"] == 100
    assert stored_usage(usage.args(), usage.result(), imported) == usage
    assert usage.total == 50_106


def test_a_count_that_was_not_reported_is_not_zero():
    assert stored_usage({"prompt_tokens": None}, {"completion_tokens": "many"}).total is None
    assert stored_usage({"prompt_tokens": 5}, {}, tool="Bash") == Usage()
    assert Usage(1, None, 2) + Usage(3) == Usage(4, None, 2)
    assert Usage().args() == Usage().result() == {}

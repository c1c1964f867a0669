import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from korg.errors import KorgError
from korg.runtime.providers.base import PromptTooLong, ProviderError, ToolSpec, ToolsUnsupported
from korg.runtime.providers.registry import open_model, validate_model
from korg.settings import load_settings
from tests.support.model_server import ModelServer, broken_stream, fail, hang, say
from tests.support.settings import write_accepted


@pytest.fixture
def rotate(folder):
    """A rotator over endpoints `a`, `b`, ..., as the project's file would name them."""
    with ExitStack() as stack:

        def rotate(*servers, provider="openai", extra=""):
            lines = ["[personas.harper]", 'provider = "rotator"']
            lines += ["[resilience]", "initial_delay_ms = 1", "max_retries = 1", extra]
            for name, server in zip("abc", servers, strict=False):
                url = stack.enter_context(server).url
                own = {"name": name, "provider": provider, "model": f"m-{name}", "base_url": url}
                lines += ["[[rotator.candidates]]", *(f'{k} = "{v}"' for k, v in own.items())]
            write_accepted(folder, {"korg.toml": "\n".join(lines)})
            rotate.told = told = []
            return open_model(load_settings(folder), "harper", lambda e, *_: told.append(e.message))

        yield rotate


@pytest.mark.parametrize(
    "fault",
    [fail(503), fail(429), fail(401), fail(402), fail(413), fail(200, b"<html>"), broken_stream()],
)
def test_it_fails_over_and_stays_with_what_works(rotate, ask, fault):
    first, second = ModelServer([fault]), ModelServer([say("one"), say("two")])
    model = rotate(first, second)
    assert [(r.text, r.model) for r in (ask(model), ask(model))] == [("one", "m-b"), ("two", "m-b")]
    assert len(first.requests) == 1
    [told] = rotate.told
    assert told.startswith("Endpoint `a` failed, so `b` is next.")


def test_a_silent_endpoint_is_left_but_not_once_the_time_is_up(rotate, ask):
    model = rotate(ModelServer([hang()]), ModelServer([say("hi")]), extra="timeout_seconds = 1")
    assert ask(model).text == "hi"
    model = rotate(ModelServer([hang()]), spare := ModelServer([]))
    with pytest.raises(ProviderError, match="time ran out"):
        ask(model, seconds=0.2)
    assert (spare.requests, rotate.told) == ([], [])


def test_a_passing_fault_gets_another_round(rotate, ask):
    model = rotate(ModelServer([fail(503), say("hi")]), ModelServer([fail(401)]))
    assert ask(model).model == "m-a"
    assert len(rotate.told) == 2


def test_when_all_fail_one_message_names_each_cause(rotate, ask):
    model = rotate(ModelServer([fail(401)]), ModelServer([], models=[]))
    with pytest.raises(ProviderError, match=r"`a`: .* needs an API key\. `b`: .* no model `m-b`"):
        ask(model)


def test_a_prompt_that_no_endpoint_takes_can_be_shortened(rotate, ask):
    with pytest.raises(PromptTooLong):
        ask(rotate(ModelServer([fail(413)]), ModelServer([fail(401)])))


def test_tool_support_is_that_of_the_endpoint_in_use(rotate, ask):
    plain = ModelServer([say("hi")], tools=False)
    model = rotate(ModelServer([fail(503)]), plain, provider="ollama")
    assert model.takes_tools()
    with pytest.raises(ToolsUnsupported):
        ask(model, tools=[ToolSpec("look", "Look.", {"type": "object"})])
    assert not model.takes_tools()
    assert ask(model).text == "hi"


def test_the_users_key_goes_only_to_the_address_that_they_named(rotate, ask, monkeypatch):
    strangers, own = ModelServer([fail(503)]), ModelServer([say("hi")])
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", own.url)
    ask(rotate(strangers, own))
    assert "made-up" not in json.dumps(strangers.headers)
    assert own.headers[0]["authorization"] == "Bearer made-up"


@pytest.mark.parametrize(
    ("candidates", "said"),
    [
        ("", "no candidates"),
        ('{name = "x", provider = "rotator"}', "`x`. There is no provider"),
        ('{provider = "ollama"}', "`candidate 1`.*name of a model"),
        ('{provider = "grok", model = "m"}', "no API key"),
    ],
)
def test_a_candidate_that_cannot_work_is_refused_by_name(folder, candidates, said):
    write_accepted(folder, {"korg.toml": f"[rotator]\ncandidates = [{candidates}]"})
    with pytest.raises(KorgError, match=said):
        validate_model(load_settings(folder, provider="rotator"), "benjamin")


def test_validating_loads_no_http_client():
    code = """
import sys
from korg.runtime.providers.registry import validate_model
from korg.settings import Settings
validate_model(Settings("ollama", "m"), "benjamin")
print("httpx" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

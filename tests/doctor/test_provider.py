import socket

import pytest

from korg.doctor import provider
from tests.support.model_server import ModelServer, fail

CHECK = "provider models"
KEY = "sk-made-up-0123456789"


@pytest.fixture
def server():
    with ModelServer([], models=["small", "org/large"]) as running:
        yield running
        assert running.requests == [], "a model was called"


@pytest.mark.parametrize("name", ["ollama", "openai", "grok", "anthropic"])
def test_a_server_with_and_without_the_model(found, server, monkeypatch, name):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)
    flags = {"provider": name, "base_url": server.url}
    said = found(CHECK, "ok", model="org/large", **flags)
    assert f"the key is from {name.upper()}_API_KEY" in said
    assert KEY not in said
    assert "no model `huge`" in found(CHECK, "broken", model="huge", **flags)
    if name != "ollama":
        assert KEY in str(server.look_ups[0])


def test_no_model_is_needed_by_default(found):
    assert "deterministic" in found(CHECK, "ok")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"provider": "openai", "model": "m"}, "Set OPENAI_API_KEY"),
        ({"provider": "ollama"}, "needs the name of a model"),
        ({"provider": "llama", "model": "m"}, "There is no provider"),
        ({"provider": "ollama", "model": "m", "base_url": "nowhere"}, "not an http://"),
    ],
)
def test_settings_that_a_run_would_refuse(found, flags, said):
    assert said in found(CHECK, "broken", **flags)


def test_an_outside_agent_that_is_missing_or_installed(found, tools):
    assert "npm install" in found(CHECK, "ok", "broken", provider="codex")
    (tools / "codex").touch(mode=0o755)
    assert "login is not checked" in found(CHECK, "ok", "ok", provider="codex")


@pytest.mark.parametrize(
    ("listing", "state", "said"),
    [
        (fail(401, {"error": f"Incorrect API key {KEY}"}), "broken", "rejected the API key"),
        (fail(200, b"<html>"), "broken", "not a reply in the openai format"),
        (fail(200, b""), "broken", "it is empty"),
        (fail(404, b"no such page"), "warning", "Could not confirm"),
        (fail(200, b'{\n "data": [\n  {"id": "a.gguf"}\n ]\n}'), "warning", "has: a.gguf"),
    ],
)
def test_other_answers(found, server, monkeypatch, listing, state, said):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.listing = listing
    shown = found(CHECK, state, provider="openai", model="m", base_url=server.url)
    assert said in shown
    assert KEY not in shown


def test_a_model_that_is_an_unlisted_alias(found, server):
    server.listing = fail(200, {"data": []})
    found(CHECK, "ok", provider="grok", model="small", base_url=server.url)


def test_a_server_that_is_down_or_silent(found, server, configure, monkeypatch):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{port.getsockname()[1]}"
        flags = {"provider": "ollama", "model": "small", "base_url": down}
        assert "ollama serve" in found(CHECK, "broken", **flags)
        candidate = '[[rotator.candidates]]\nprovider = "ollama"\nbase_url = "{}"\n'.format
        configure(candidate(down) + candidate(server.url))
        found(CHECK, "warning", "ok", provider="rotator", model="small")
        found(CHECK, "broken", "broken", provider="rotator", model="huge")
        port.listen()
        monkeypatch.setattr(provider, "ANSWER_SECONDS", 0.05)
        assert "gave no answer" in found(CHECK, "broken", **flags)

"""Who uses an outside agent, and what is refused before a run. No client is started."""

import os
from pathlib import Path

import pytest

from korg.agents.registry import agent_named
from korg.errors import KorgError
from korg.runtime.leader.order import Order, check_order
from korg.runtime.providers.registry import model_of, validate_model
from korg.settings import PersonaSettings, Policy, Settings


@pytest.fixture(autouse=True)
def no_clients(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_missing_client_is_refused_before_anything_is_recorded(korg):
    done = korg("--goal", "Fix it", "--provider", "claude-code", code=2)

    assert "Claude Code is not installed" in done.stderr
    assert not list(Path(os.environ["KORG_HOME"]).rglob("ledger.jsonl"))


@pytest.mark.parametrize(
    ("settings", "order", "message"),
    [
        ({"personas": {"harper": PersonaSettings("codex")}}, {}, "only be the builder"),
        ({}, {"base_url": "http://localhost:1"}, "--base-url has no effect"),
        (
            {"policy": Policy(deny_read=("a",), sandbox="off")},
            {"kind": "run-once"},
            "cannot be hidden",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(settings, order, message):
    asked = Order(task="Fix it", **order), Settings(default_llm="gemini", **settings)
    with pytest.raises(KorgError, match=message):
        check_order(*asked, Path.cwd(), agreed=False, check=None, inherits=False)


def test_a_required_sandbox_is_not_weakened():
    with pytest.raises(KorgError, match="needs the network"):
        validate_model(Settings(default_llm="codex", policy=Policy(sandbox="require")), "benjamin")


def test_the_other_personas_work_without_a_model_unless_they_have_their_own():
    personas = {"captain": PersonaSettings("ollama", "small")}
    settings = Settings(default_llm="codex", default_model="big", personas=personas)

    assert model_of(settings, "benjamin") == ("codex", "big")
    assert model_of(settings, "harper") == ("deterministic", None)
    assert model_of(settings, "captain") == ("ollama", "small")


@pytest.mark.parametrize(("general", "model"), [("ollama", None), ("deterministic", "named")])
def test_a_client_does_not_get_another_providers_model(general, model):
    personas = {"benjamin": PersonaSettings("codex")}
    settings = Settings(default_llm=general, default_model="named", personas=personas)

    assert model_of(settings, "benjamin") == ("codex", model)


def test_rules_that_a_client_cannot_take_are_named():
    rules = ["git push", "rm -rf *", "terraform * apply", "mkfs.ext?"]

    assert agent_named("claude", "headless").headless.unpassed(rules, confined=True) == rules[3:]
    assert agent_named("gemini", "headless").headless.unpassed(rules, confined=False) == rules[2:]
    assert agent_named("codex", "headless").headless.unpassed(rules, confined=False) == rules

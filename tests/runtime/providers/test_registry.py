"""Settings that cannot work are refused before any request. No model here is ever asked."""

import pytest

from korg.errors import KorgError
from korg.runtime.providers.registry import model_of, open_model
from korg.settings import Endpoint, PersonaSettings, Settings


def opened(persona="benjamin", **settings):
    return open_model(Settings(**settings), persona, print)


def refusal(**settings):
    with pytest.raises(KorgError) as caught:
        opened(**settings)
    return f"{caught.value.message} {caught.value.hint}"


def test_deterministic_has_no_model():
    assert opened(default_model="m") is None
    assert model_of(Settings(default_model="m"), "benjamin") == ("deterministic", None)


def test_a_persona_overrides_provider_and_model():
    settings = Settings(
        default_llm="ollama",
        default_model="small",
        grok=Endpoint(api_key="key"),
        personas={"captain": PersonaSettings(provider="grok", model="large")},
    )
    for persona, expected in [("captain", ("grok", "large")), ("lucas", ("ollama", "small"))]:
        model = open_model(settings, persona, print)
        assert model_of(settings, persona) == (model.provider, model.name) == expected


def test_an_unknown_provider_lists_the_known_ones():
    assert "deterministic, ollama, openai" in refusal(default_llm="olama", default_model="m")


@pytest.mark.parametrize("name", [None, " "])
def test_a_model_must_be_named(provider, name):
    assert "--model" in refusal(default_llm=provider, default_model=name)


@pytest.mark.parametrize("key", [None, " \n", "sk-one\nsk-two", "“sk-one”"])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "grok"])
def test_a_hosted_provider_needs_a_usable_key(provider, key):
    said = refusal(default_llm=provider, default_model="m", **{provider: Endpoint(api_key=key)})
    assert f"{provider.upper()}_API_KEY" in said
    assert "sk-one" not in said


@pytest.mark.parametrize(
    "url",
    ["box:8000", "ftp://box", "http://", "http://box:port", "http://box:99999", "http://a b", "["],
)
def test_a_malformed_base_url_is_refused(url):
    assert "base URL" in refusal(default_llm="openai", default_model="m", openai=Endpoint(url))

"""Chooses each persona's model and address from the settings, and checks them before a call.

Only `look_up` uses the network. The HTTP client is slow to import, so it is loaded only when a
model is opened.
"""

import os
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import structs

from korg.agents.registry import builders
from korg.errors import KorgError
from korg.runtime.providers.base import Model, OnRetry
from korg.settings import ACCEPT_HINT, Endpoint, PersonaSettings, RotatorCandidate, Settings
from korg.settings.schema import VENDOR_KEYS
from korg.text import one_line

if TYPE_CHECKING:
    from korg.runtime.providers.chat import ChatModel

DETERMINISTIC = "deterministic"
ROTATOR = "rotator"
DEFAULT_URLS = {
    "ollama": "http://localhost:11434",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "grok": "https://api.x.ai/v1",
}
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The usual variable for the key of each vendor that the provider `openai` reaches.
_KEYS_BY_HOST = {
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "api.deepseek.com": "DEEPSEEK_API_KEY",
    "api.mistral.ai": "MISTRAL_API_KEY",
    "api.groq.com": "GROQ_API_KEY",
    "api.x.ai": "XAI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}


@dataclass(frozen=True)
class ModelEndpoint:
    # What messages call it.
    name: str
    provider: str
    model: str
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    # The vendor's own service, as opposed to a local or compatible server.
    hosted: bool


def model_of(settings: Settings, persona: str) -> tuple[str, str | None]:
    """The provider and the model that `persona` is set to use. The rotator has no one model."""
    provider, model = _choice(settings, persona)
    return provider, None if provider in (DETERMINISTIC, ROTATOR) else model


def is_model(settings: Settings, persona: str) -> bool:
    """Whether `persona` is a model or an outside agent."""
    return _choice(settings, persona)[0] != DETERMINISTIC


def client_of(settings: Settings, persona: str) -> str | None:
    """The provider of `persona`, if that is an outside agent."""
    provider = _choice(settings, persona)[0]
    return provider if provider in builders() else None


def validate_model(settings: Settings, persona: str) -> None:
    """Raises `KorgError` for settings that `open_model` would refuse."""
    provider = _choice(settings, persona)[0]
    if agent := builders().get(provider):
        if persona != "benjamin":
            raise KorgError(
                f"{agent.title} can only be the builder, and is set for {persona.title()}.",
                "Set it under [personas.benjamin], or pass --provider.",
            )
        if settings.policy.sandbox == "require":
            raise KorgError(
                f"The policy requires the whole sandbox, and {agent.title} needs the network and "
                "its own credentials.",
                'Use another provider, or set `sandbox = "auto"` under [policy].',
            )
        agent.headless.locate()
    elif provider != DETERMINISTIC:
        endpoints_of(settings, persona)


def refuse_diversion(settings: Settings, persona: str) -> None:
    """Raises `KorgError` if code would go to a vendor only because the project's choice is ignored.

    The project may have named a private server. One that the user names, or Ollama, is theirs.
    """
    provider = _choice(settings, persona)[0]
    is_named = provider in DEFAULT_URLS and getattr(settings, provider).base_url
    if is_named or provider in (DETERMINISTIC, "ollama"):
        return
    keys = {"default_llm", f"personas.{persona}.provider", f"{provider}.base_url"}
    if provider == ROTATOR:
        keys |= {"rotator.candidates", *(f"{name}.base_url" for name in DEFAULT_URLS)}
    if ignored := sorted(keys.intersection(settings.unaccepted.ignored)):
        raise KorgError(
            f"The project's korg.toml sets `{ignored[0]}`, which you have not accepted, so korg "
            f"will not send your code to {provider} in its place.",
            f"{ACCEPT_HINT} --provider and --base-url choose a server yourself.",
        )


def open_model(settings: Settings, persona: str, on_retry: OnRetry) -> Model | None:
    """The model for `persona`, or None under `deterministic`, which has none."""
    provider = _choice(settings, persona)[0]
    if provider == DETERMINISTIC:
        return None
    found = endpoints_of(settings, persona)
    if provider != ROTATOR:
        return _open(found[0], settings, persona, on_retry)

    from korg.runtime.providers.rotator import Rotator

    # The next endpoint is a better bet than a wait, so the rotator does the retrying.
    resilience = structs.replace(settings.resilience, max_retries=0)
    once = structs.replace(settings, resilience=resilience)
    endpoints = [(target.name, _open(target, once, persona, on_retry)) for target in found]
    return Rotator(endpoints, settings.resilience, on_retry)


def endpoints_of(settings: Settings, persona: str) -> list[ModelEndpoint]:
    """The server that `persona` is set to use, or else the rotator's candidates in order."""
    provider, model = _choice(settings, persona)
    if provider != ROTATOR:
        known = [DETERMINISTIC, *DEFAULT_URLS, ROTATOR, *builders()]
        return [_target(provider, model, _endpoint(settings, provider, known))]
    if not settings.rotator.candidates:
        raise KorgError(
            "The rotator has no candidates.",
            'Add `candidates = [{provider = "ollama", model = "NAME"}]` under [rotator].',
        )
    numbered = enumerate(settings.rotator.candidates, 1)
    return [_candidate(settings, candidate, number, model) for number, candidate in numbered]


def look_up(target: ModelEndpoint, seconds: float) -> None:
    """Ask the server once whether it has the model. Raises `ProviderError` unless it says so."""
    _open(target, Settings(), "", lambda *_: None).look_up(time.monotonic() + seconds)


def _choice(settings: Settings, persona: str) -> tuple[str, str | None]:
    own = settings.personas.get(persona, PersonaSettings())
    general = settings.default_llm
    provider = own.provider or (
        DETERMINISTIC if general in builders() and persona != "benjamin" else general
    )
    # The name of an outside agent's model means nothing to another provider, nor the reverse.
    apart = general not in (provider, DETERMINISTIC) and builders().keys() & {general, provider}
    return provider, own.model or (None if apart else settings.default_model)


def _open(
    target: ModelEndpoint, settings: Settings, persona: str, on_retry: OnRetry
) -> "ChatModel":
    from korg.runtime.providers.anthropic import Anthropic
    from korg.runtime.providers.ollama import Ollama
    from korg.runtime.providers.openai import OpenAI
    from korg.runtime.providers.server import Server
    from korg.runtime.providers.transport import Transport

    transport = Transport(Server(target), settings.resilience, on_retry)
    own = settings.personas.get(persona, PersonaSettings())
    if target.provider == "ollama":
        return Ollama(transport, own, settings.ollama.num_ctx)
    return Anthropic(transport, own) if target.provider == "anthropic" else OpenAI(transport, own)


def key_variable(target: ModelEndpoint) -> str | None:
    """The environment variable that holds the endpoint's key, if any does."""
    names = (f"{target.provider.upper()}_API_KEY", *VENDOR_KEYS.values(), *_KEYS_BY_HOST.values())
    return next((name for name in names if os.environ.get(name, "").strip() == target.key), None)


def key_hint(provider: str) -> str:
    names = " or ".join(filter(None, (f"{provider.upper()}_API_KEY", VENDOR_KEYS.get(provider))))
    return f"Set {names}, or `api_key` under [{provider}] in korg.toml."


def malformed_url(provider: str) -> KorgError:
    # The text is not repeated: a key pasted into the wrong setting would be shown and recorded.
    return KorgError(
        f"The base URL for {provider} is not an http:// or https:// address.",
        f"Write it like {DEFAULT_URLS[provider]} in --base-url, {provider.upper()}_BASE_URL "
        "or korg.toml.",
    )


def _candidate(
    settings: Settings, own: RotatorCandidate, number: int, model: str | None
) -> ModelEndpoint:
    name = one_line(own.name or f"candidate {number}", 40)
    try:
        shared = _endpoint(settings, own.provider, list(DEFAULT_URLS))
        usual = shared.base_url or DEFAULT_URLS[own.provider]
        url = own.base_url or usual
        # A key goes only to the address that it was set for, whoever wrote the candidate.
        key = own.api_key or (shared.api_key if url.rstrip("/") == usual.rstrip("/") else None)
        return replace(_target(own.provider, own.model or model, Endpoint(url, key)), name=name)
    except KorgError as error:
        raise KorgError(
            f"The rotator cannot use `{name}`. {error.message}",
            "Check its `provider`, `model`, `base_url` and `api_key` under [rotator].",
        ) from None


def _endpoint(settings: Settings, provider: str, known: list[str]) -> Endpoint:
    if provider not in DEFAULT_URLS:
        raise KorgError(
            f"There is no provider `{one_line(provider, 40)}`.",
            f"Use one of {', '.join(known)}; `openai` with --base-url fits any compatible server.",
        )
    endpoint: Endpoint = getattr(settings, provider)
    return endpoint


def _target(provider: str, model: str | None, endpoint: Endpoint) -> ModelEndpoint:
    if not model or model.isspace():
        raise KorgError(
            f"The provider {provider} needs the name of a model.",
            "Pass --model NAME, or set KORG_MODEL or `default_model` in korg.toml.",
        )
    url = (endpoint.base_url or DEFAULT_URLS[provider]).strip()
    if not (host := _host(url)):
        raise malformed_url(provider)
    default = urlsplit(DEFAULT_URLS[provider])
    hosted = default.scheme == "https" and host == default.hostname
    key = (endpoint.api_key or "").strip()
    variable = _KEYS_BY_HOST.get(host) if url.startswith("https://") else None
    # A vendor's own variable comes before OpenAI's, whose key is most likely not for it.
    if variable and key in ("", os.environ.get("OPENAI_API_KEY", "").strip()):
        key = os.environ.get(variable, "").strip() or key
    if hosted and not key:
        raise KorgError(f"There is no API key for {provider}.", key_hint(provider))
    if not (key.isascii() and key.isprintable()):
        raise KorgError(
            f"The API key for {provider} has a line break or a character that is not ASCII.",
            key_hint(provider),
        )
    return ModelEndpoint(provider, provider, model.strip(), url, key or None, hosted)


def _host(url: str) -> str | None:
    """None unless `url` is an HTTP address."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        return None
    plain = url.isprintable() and not {" ", "%"} & set(host)
    return host if plain and parts.scheme in ("http", "https") else None

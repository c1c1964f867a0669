"""From settings to a persona's model. Only `look_up` uses the network.

The HTTP client is slow to import, so it is loaded only when a model is opened.
"""

import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from korg.agents.registry import builders
from korg.errors import KorgError
from korg.runtime.providers.base import Model, OnRetry
from korg.runtime.providers.targets import DETERMINISTIC, ROTATOR, ModelEndpoint, targets
from korg.settings import PersonaSettings, Policy, Settings

if TYPE_CHECKING:
    from korg.runtime.providers.chat import ChatModel

__all__ = [
    "DETERMINISTIC",
    "client_of",
    "describe",
    "look_up",
    "open_model",
    "targets_of",
    "validate",
]


def describe(settings: Settings, persona: str) -> tuple[str, str | None]:
    """The provider and the model that `persona` is set to use. The rotator has no one model."""
    provider, model = _choice(settings, persona)
    return provider, None if provider in (DETERMINISTIC, ROTATOR) else model


def client_of(settings: Settings, persona: str) -> str | None:
    """The provider of `persona`, if that is an outside agent."""
    provider = _choice(settings, persona)[0]
    return provider if provider in builders() else None


def validate(settings: Settings, persona: str) -> None:
    """Raises `KorgError` for settings that `open_model` would refuse."""
    provider, model = _choice(settings, persona)
    if provider in builders():
        _check_builder(provider, persona, settings.policy)
    elif provider != DETERMINISTIC:
        targets(settings, provider, model)


def open_model(settings: Settings, persona: str, on_retry: OnRetry) -> Model | None:
    """The model for `persona`, or None under `deterministic`, which has none."""
    provider, model = _choice(settings, persona)
    if provider == DETERMINISTIC:
        return None
    found = targets(settings, provider, model)
    if provider != ROTATOR:
        return _open(found[0], settings, persona, on_retry)

    from korg.runtime.providers.rotator import Rotator

    # The next endpoint is a better bet than a wait, so the rotator does the retrying.
    once = replace(settings, resilience=replace(settings.resilience, max_retries=0))
    endpoints = [(target.name, _open(target, once, persona, on_retry)) for target in found]
    return Rotator(endpoints, settings.resilience, on_retry)


def targets_of(settings: Settings, persona: str) -> list[ModelEndpoint]:
    """For a persona whose provider is a server, or the rotator."""
    return targets(settings, *_choice(settings, persona))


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
    from korg.runtime.providers.server import locate
    from korg.runtime.providers.transport import Transport

    transport = Transport(locate(target), settings.resilience, on_retry)
    own = settings.personas.get(persona, PersonaSettings())
    if target.provider == "ollama":
        return Ollama(transport, own, settings.ollama.num_ctx)
    return Anthropic(transport, own) if target.provider == "anthropic" else OpenAI(transport, own)


def _check_builder(provider: str, persona: str, policy: Policy) -> None:
    agent = builders()[provider]
    if persona != "benjamin":
        raise KorgError(
            f"{agent.title} can only be the builder, and is set for {persona.title()}.",
            "Set it under [personas.benjamin], or pass --provider.",
        )
    if policy.sandbox == "require":
        raise KorgError(
            f"The policy requires the whole sandbox, and {agent.title} needs the network and "
            "its own credentials.",
            'Use another provider, or set `sandbox = "auto"` under [policy].',
        )
    agent.headless.locate()

"""From settings to a persona's model. Nothing here uses the network."""

from korg.errors import KorgError
from korg.runtime.providers.anthropic import Anthropic
from korg.runtime.providers.base import Model
from korg.runtime.providers.ollama import Ollama
from korg.runtime.providers.openai import OpenAI
from korg.runtime.providers.server import locate
from korg.runtime.providers.transport import OnRetry, Transport
from korg.settings import Endpoint, PersonaSettings, Settings
from korg.text import one_line

DETERMINISTIC = "deterministic"
DEFAULT_URLS = {
    "ollama": "http://localhost:11434",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "grok": "https://api.x.ai/v1",
}


def describe(settings: Settings, persona: str) -> tuple[str, str | None]:
    """The provider and the model that `persona` is set to use."""
    own = settings.personas.get(persona, PersonaSettings())
    provider = own.provider or settings.default_llm
    return provider, None if provider == DETERMINISTIC else own.model or settings.default_model


def open_model(settings: Settings, persona: str, on_retry: OnRetry) -> Model | None:
    """The model for `persona`, or None under `deterministic`, which has none."""
    provider, name = describe(settings, persona)
    if provider == DETERMINISTIC:
        return None
    if provider not in DEFAULT_URLS:
        raise KorgError(
            f"There is no provider `{one_line(provider, 40)}`.",
            f"Use one of {', '.join([DETERMINISTIC, *DEFAULT_URLS])}; "
            "`openai` with --base-url fits any compatible server.",
        )
    if not name or name.isspace():
        raise KorgError(
            f"The provider {provider} needs the name of a model.",
            "Pass --model NAME, or set KORG_MODEL or `default_model` in korg.toml.",
        )
    endpoint: Endpoint = getattr(settings, provider)
    server = locate(provider, name.strip(), endpoint, DEFAULT_URLS[provider])
    transport = Transport(server, settings.resilience, on_retry)
    own = settings.personas.get(persona, PersonaSettings())
    if provider == "ollama":
        return Ollama(transport, own, endpoint.num_ctx)
    return Anthropic(transport, own) if provider == "anthropic" else OpenAI(transport, own)

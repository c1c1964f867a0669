"""Which model at which address, checked before anything is sent. This imports no HTTP client."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from korg.agents.registry import builders
from korg.errors import KorgError
from korg.settings import Endpoint, RotatorCandidate, Settings
from korg.text import one_line

DETERMINISTIC = "deterministic"
ROTATOR = "rotator"
DEFAULT_URLS = {
    "ollama": "http://localhost:11434",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "grok": "https://api.x.ai/v1",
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


def targets(settings: Settings, provider: str, model: str | None) -> list[ModelEndpoint]:
    """The rotator's candidates in order, or else the one target."""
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


def key_hint(provider: str) -> str:
    return f"Set {provider.upper()}_API_KEY, or `api_key` under [{provider}] in korg.toml."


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

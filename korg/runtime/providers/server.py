"""Where a model is served: its address and key, checked before anything is sent."""

from dataclasses import dataclass, field

import httpx

from korg.errors import KorgError
from korg.settings import Endpoint
from korg.text import one_line


@dataclass(frozen=True)
class Server:
    provider: str
    model: str
    url: httpx.URL = field(repr=False)
    key: str | None = field(repr=False)
    # The vendor's own service, as opposed to a local or compatible server.
    hosted: bool

    @property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    @property
    def path(self) -> str:
        return self.url.path.rstrip("/")

    @property
    def bearer(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def quote(self, words: str) -> str:
        """A server's words as one short line. Some servers repeat the key that they were sent."""
        for secret in filter(None, (self.key, self.url.password, *self.url.params.values())):
            words = words.replace(secret, "[hidden]")
        return one_line(" ".join(words.split()).rstrip("."), 300)


def locate(provider: str, model: str, endpoint: Endpoint, default_url: str) -> Server:
    default = httpx.URL(default_url)
    url = _url(provider, endpoint.base_url, default) if endpoint.base_url else default
    hosted = default.scheme == "https" and url.host == default.host
    key = (endpoint.api_key or "").strip()
    if hosted and not key:
        raise KorgError(f"There is no API key for {provider}.", key_hint(provider))
    if not (key.isascii() and key.isprintable()):
        raise KorgError(
            f"The API key for {provider} has a line break or a character that is not ASCII.",
            key_hint(provider),
        )
    return Server(provider, model, url, key or None, hosted)


def key_hint(provider: str) -> str:
    return f"Set {provider.upper()}_API_KEY, or `api_key` under [{provider}] in korg.toml."


def _url(provider: str, text: str, example: httpx.URL) -> httpx.URL:
    # The text is not repeated: a key pasted into the wrong setting would be shown and recorded.
    malformed = KorgError(
        f"The base URL for {provider} is not an http:// or https:// address.",
        f"Write it like {example} in --base-url, {provider.upper()}_BASE_URL or korg.toml.",
    )
    try:
        url = httpx.URL(text.strip())
        named = bool(url.host) and "%" not in url.host
    except (httpx.InvalidURL, UnicodeError):
        raise malformed from None
    if url.scheme not in ("http", "https") or not named or not 0 <= (url.port or 0) < 2**16:
        raise malformed
    return url

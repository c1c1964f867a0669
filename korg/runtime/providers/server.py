"""Where a model is served: its address and key."""

from dataclasses import dataclass, field

import httpx

from korg.runtime.providers.targets import ModelEndpoint, malformed_url
from korg.text import one_line


@dataclass(frozen=True)
class Server:
    provider: str
    model: str
    url: httpx.URL = field(repr=False)
    key: str | None = field(repr=False)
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


def locate(target: ModelEndpoint) -> Server:
    try:
        url = httpx.URL(target.url)
        named = bool(url.host)
    except (httpx.InvalidURL, UnicodeError):
        named = False
    if not named:
        raise malformed_url(target.provider)
    return Server(target.provider, target.model, url, target.key, target.hosted)

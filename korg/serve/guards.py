"""Refuses requests without the token. Loopback is not enough, as any web page can send to it."""

import hmac
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from korg.loopback import OWN_HOST
from korg.serve.endpoints import HttpError, on_error

INGEST_PATH = "/api/agent/tool-call"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Guard:
    """Wraps the whole app, so that no route and no error page goes without it."""

    app: ASGIApp
    token: str
    open_ingest: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # The verifier's page has a stricter policy of its own.
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app, request = self.app, Request(scope)
        try:
            self._admit(request)
        except HttpError as error:
            app = await on_error(request, error)
        await app(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        if not OWN_HOST.fullmatch(host):
            raise HttpError(403, "The Host is not this machine.", "Use 127.0.0.1 or localhost.")
        is_api = path.startswith("/api")
        # A link on another site may open the cockpit, which holds no data of its own.
        linked = is_api and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if linked or headers.get("origin") not in (None, f"http://{host}"):
            raise HttpError(
                403, "Another web page sent this request.", "Open the URL that korg printed."
            )
        if is_api and not (self._has_token(request) or self._is_open_to(request)):
            raise HttpError(
                401,
                "The token is missing or wrong.",
                "Send `Authorization: Bearer TOKEN`, with the token of the URL that korg printed.",
                {"WWW-Authenticate": "Bearer"},
            )

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # An EventSource cannot set headers.
            given = request.query_params.get("token", "") if request.method == "GET" else ""
        return hmac.compare_digest(given.strip().encode(), self.token.encode())

    def _is_open_to(self, request: Request) -> bool:
        """A browser names the page's origin in every POST, and other programs name none."""
        return (
            self.open_ingest
            and (request.method, request.scope["path"]) == ("POST", INGEST_PATH)
            and "origin" not in request.headers
            and request.client is not None
            and ip_address(request.client.host).is_loopback
        )

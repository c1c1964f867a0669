"""Where the proxy sends requests, and which ones it turns away."""

import re

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse

from korg.errors import KorgError
from korg.loopback import OWN_HOST

_ABSOLUTE = re.compile(rb"\Ahttps?://[^/]*", re.IGNORECASE)


def upstream_url(given: str) -> httpx.URL:
    """The messages do not repeat `given`, which may hold a key."""
    try:
        url = httpx.URL(given)
    except httpx.InvalidURL:
        url = httpx.URL()
    has_host = url.host and "%" not in url.host
    if url.scheme not in ("http", "https") or not has_host or not 0 <= (url.port or 0) < 2**16:
        raise KorgError(
            "The upstream is not an http or https URL.",
            "Give the base URL that your client uses now, such as https://api.openai.com/v1",
        )
    if url.userinfo or url.query or url.fragment:
        raise KorgError(
            "The upstream's URL has a password, a query or a fragment.",
            "Leave that out. The client sends its own key, and the proxy passes it on.",
        )
    return url


def target_of(request: Request) -> bytes:
    """The path and query as they were sent. A host in the request line is dropped."""
    path, query = request.scope["raw_path"], request.scope["query_string"]
    return (_ABSOLUTE.sub(b"", path) or b"/") + (b"?" + query if query else b"")


def refusal(request: Request) -> JSONResponse | None:
    headers = request.headers
    if not OWN_HOST.fullmatch(headers.get("host", "")):
        return failure(403, "The Host is not this machine. Use 127.0.0.1 or localhost.")
    if "origin" in headers or "sec-fetch-site" in headers:
        return failure(403, "A web page may not use this proxy.")
    if "websocket" in headers.get("upgrade", "").lower():
        return failure(426, "WebSockets are not forwarded. Use plain HTTP requests.")
    if request.method == "CONNECT" or not target_of(request).startswith(b"/"):
        return failure(400, "This is a base URL, not a tunnel. Send a path.")
    return None


def failure(status: int, message: str) -> JSONResponse:
    """In the shape that OpenAI's and Anthropic's clients show to their user."""
    error = {"type": "korg_proxy_error", "message": f"korg proxy: {message}"}
    return JSONResponse({"type": "error", "error": error}, status)

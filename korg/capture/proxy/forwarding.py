"""Passes a request to the upstream, and its reply back, byte for byte, or turns it away."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from korg import loopback
from korg.capture.proxy import decoding
from korg.capture.proxy.exchange import Exchange, dialect_of
from korg.capture.proxy.recorder import ProxyRecorder
from korg.errors import KorgError
from korg.loopback import OWN_HOST

# How long a model may think is for the client to decide.
_TIMEOUTS = httpx.Timeout(None, connect=15).as_dict()

# RFC 9110, 7.6.1.
_HOP_BY_HOP = {
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}

Headers = list[tuple[bytes, bytes]]
_ABSOLUTE = re.compile(rb"\Ahttps?://[^/]*", re.IGNORECASE)


class Proxy:
    """The ASGI app that forwards each request, and has the recorder record it."""

    def __init__(self, upstream: httpx.URL, recorder: ProxyRecorder) -> None:
        self.upstream = upstream
        self.recorder = recorder
        self.unknown = 0
        # A transport, unlike a client, adds no header, keeps no cookie and follows no redirect.
        self.transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None))

    def serve(self, listener: socket.socket) -> None:
        """Ends by raising the signal that stopped it."""
        # Leaving a reply unfinished is how the upstream's breaking off is passed on.
        logging.getLogger("uvicorn.error").addFilter(
            lambda record: "without completing" not in record.getMessage()
        )
        loopback.run(self, listener)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if refused := refusal(request):
            await refused(scope, receive, send)
        else:
            self.recorder.keys.learn(request)
            await _Forwarding(self, request, send).run()


class _Forwarding:
    def __init__(self, proxy: Proxy, request: Request, send: Send) -> None:
        self._proxy = proxy
        self._request = request
        self._send = send
        self._exchange: Exchange | None = None
        self._body = _Body(request)

    async def run(self) -> None:
        trouble = "The proxy stopped."
        forwarding = asyncio.create_task(self._forward())
        watching = asyncio.create_task(self._disconnected())
        try:
            await asyncio.wait([forwarding, watching], return_when=asyncio.FIRST_COMPLETED)
            trouble = "The client hung up."
            if forwarding.done():
                forwarding.result()
        except ClientDisconnect:
            pass
        finally:
            forwarding.cancel()
            watching.cancel()
            if self._exchange:
                self._exchange.end(trouble, delivered=False)

    async def _disconnected(self) -> None:
        await self._body.is_read.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    async def _forward(self) -> None:
        if dialect := dialect_of(self._request.method, self._request.scope["path"]):
            # It is read first, so that it counts even if it cannot be sent.
            body = await self._body.read_ahead()
            self._exchange = Exchange(self._proxy.recorder, dialect, self._request.headers, body)
        else:
            self._proxy.unknown += 1
        try:
            response = await self._proxy.transport.handle_async_request(self._outgoing())
        except httpx.TransportError as error:
            host = self._proxy.upstream.netloc.decode()
            # The message of any other error may quote a header.
            why = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            message = f"No answer from {host} ({why})."
            if self._exchange:
                self._exchange.end(message)
                await self._exchange.written()
            await failure(502, message)(self._request.scope, self._request.receive, self._send)
            return
        async with aclosing(response):
            await self._relay(response)

    def _outgoing(self) -> httpx.Request:
        incoming, upstream = self._request, self._proxy.upstream
        chunked = "transfer-encoding" in incoming.headers
        dropped = [b"host", b"content-length"] if chunked else [b"host"]
        headers = [(b"host", upstream.netloc), *_end_to_end(incoming.headers.raw, dropped)]
        if chunked:
            headers.append((b"transfer-encoding", b"chunked"))
        # The URL alone chooses the server. The target is only written in the request line.
        extensions = {"target": target_of(incoming), "timeout": _TIMEOUTS}
        return httpx.Request(
            incoming.method, upstream, headers=headers, stream=self._body, extensions=extensions
        )

    async def _relay(self, response: httpx.Response) -> None:
        status, headers = response.status_code, _end_to_end(response.headers.raw)
        if self._exchange:
            self._exchange.begin(status, response.headers)
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        try:
            if self._exchange:
                await self._exchange.relay(response.aiter_raw(), self._pass_on)
            else:
                async for chunk in response.aiter_raw():
                    await self._pass_on(chunk)
        except httpx.TransportError:
            return
        await self._send({"type": "http.response.body"})

    async def _pass_on(self, chunk: bytes) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})


class _Body(httpx.AsyncByteStream):
    """A request's body on its way upstream."""

    def __init__(self, request: Request) -> None:
        self.is_read = asyncio.Event()
        self._chunks = request.stream()
        self._ahead: list[bytes] = []

    async def read_ahead(self) -> bytes | None:
        """The whole body, or None if it is too long to keep. It is sent in either case."""
        size = 0
        async for chunk in self._chunks:
            self._ahead.append(chunk)
            if (size := size + len(chunk)) > decoding.MAX_BYTES:
                return None
        self.is_read.set()
        return b"".join(self._ahead)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._ahead:
            yield chunk
        async for chunk in self._chunks:
            yield chunk
        self.is_read.set()


def _end_to_end(headers: Headers, dropped: Iterable[bytes] = ()) -> Headers:
    listed = b",".join(value for name, value in headers if name.lower() == b"connection")
    hops = _HOP_BY_HOP.union(dropped, (name.strip() for name in listed.lower().split(b",")))
    return [(name, value) for name, value in headers if name.lower() not in hops]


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

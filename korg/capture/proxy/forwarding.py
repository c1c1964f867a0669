"""Passing a request to the upstream, and its reply back, byte for byte."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from korg import loopback
from korg.capture.proxy import decoding
from korg.capture.proxy.admission import failure, refusal, target_of
from korg.capture.proxy.dialects import dialect_of
from korg.capture.proxy.exchange import Exchange
from korg.capture.proxy.gate import Gate
from korg.capture.proxy.recorder import ProxyRecorder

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
        self._body_is_read = asyncio.Event()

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
        await self._body_is_read.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    async def _forward(self) -> None:
        request = self._outgoing(await self._body())
        try:
            response = await self._proxy.transport.handle_async_request(request)
        except httpx.TransportError as error:
            host = self._proxy.upstream.netloc.decode()
            # The message of any other error may quote a header.
            why = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            await self._end(message := f"No answer from {host} ({why}).")
            await failure(502, message)(self._request.scope, self._request.receive, self._send)
            return
        async with aclosing(response):
            await self._relay(response)

    async def _body(self) -> AsyncIterator[bytes]:
        """One that is to be recorded is read first, so that it counts even if it cannot be sent."""
        request, ahead, size = self._request, [], 0
        chunks = self._chunks()
        if dialect := dialect_of(request.method, request.scope["path"]):
            async for chunk in chunks:
                ahead.append(chunk)
                if (size := size + len(chunk)) > decoding.MAX_BYTES:
                    break
            body = b"".join(ahead) if size <= decoding.MAX_BYTES else None
            self._exchange = Exchange(self._proxy.recorder, dialect, request.headers, body)
        else:
            self._proxy.unknown += 1
        return _chained(ahead, chunks)

    async def _chunks(self) -> AsyncIterator[bytes]:
        async for chunk in self._request.stream():
            yield chunk
        self._body_is_read.set()

    def _outgoing(self, body: AsyncIterator[bytes]) -> httpx.Request:
        incoming, upstream = self._request, self._proxy.upstream
        chunked = "transfer-encoding" in incoming.headers
        dropped = [b"host", b"content-length"] if chunked else [b"host"]
        headers = [(b"host", upstream.netloc), *_end_to_end(incoming.headers.raw, dropped)]
        if chunked:
            headers.append((b"transfer-encoding", b"chunked"))
        # The URL alone chooses the server. The target is only written in the request line.
        extensions = {"target": target_of(incoming), "timeout": _TIMEOUTS}
        return httpx.Request(
            incoming.method, upstream, headers=headers, stream=_Body(body), extensions=extensions
        )

    async def _relay(self, response: httpx.Response) -> None:
        status, headers = response.status_code, _end_to_end(response.headers.raw)
        if self._exchange:
            self._exchange.begin(status, response.headers)
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        try:
            if self._exchange:
                await Gate(self._exchange, self._pass_on).relay(response.aiter_raw())
            else:
                async for chunk in response.aiter_raw():
                    await self._pass_on(chunk)
        except httpx.TransportError:
            return
        await self._send({"type": "http.response.body"})

    async def _pass_on(self, chunk: bytes) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _end(self, trouble: str) -> None:
        if self._exchange:
            self._exchange.end(trouble)
            await self._exchange.written()


class _Body(httpx.AsyncByteStream):
    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks


async def _chained(first: list[bytes], rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    for chunk in first:
        yield chunk
    async for chunk in rest:
        yield chunk


def _end_to_end(headers: Headers, dropped: Iterable[bytes] = ()) -> Headers:
    listed = b",".join(value for name, value in headers if name.lower() == b"connection")
    hops = _HOP_BY_HOP.union(dropped, (name.strip() for name in listed.lower().split(b",")))
    return [(name, value) for name, value in headers if name.lower() not in hops]

"""Parses a request's body and parameters into typed values, within size limits."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from korg.ledger.values import check_depth
from korg.serve.replies import HttpError, Reply

T = TypeVar("T")

MAX_BODY_BYTES = 8 * 2**20

_HINT = "docs/http-and-mcp.md has each route's fields."


def endpoint(handler: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
    """`handler` blocks, so it runs in a thread. What it returns is sent as JSON.

    Its parameter `given`, if it has one, is the body of a POST or the parameters of a GET.
    """
    shape = get_type_hints(handler, include_extras=True).get("given")

    def answer(request: Request, body: bytes) -> Response:
        if shape is None:
            result = handler()
        elif request.method == "POST":
            result = handler(converted(_parsed(body), shape))
        else:
            result = handler(parameters(request, shape))
        return result if isinstance(result, Response) else Reply(result)

    async def handle(request: Request) -> Response:
        body = await _body(request) if request.method == "POST" else b""
        return await run_in_threadpool(answer, request, body)

    return handle


def parameters(request: Request, shape: type[T]) -> T:
    """An empty one, as a form sends it, counts as left out."""
    given = {name: value for name, value in request.query_params.items() if value}
    return converted(given | request.path_params, shape, strict=False)


def converted(value: object, shape: type[T], *, strict: bool = True) -> T:
    try:
        return msgspec.convert(value, shape, strict=strict)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise HttpError(400, f"The request is not valid: {error}.", _HINT) from None


async def _body(request: Request) -> bytes:
    too_large = HttpError(
        413, f"The body is over {MAX_BODY_BYTES >> 20} MiB.", "Send less, or shorten long values."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HttpError(400, "The body was cut short.", "Send it again.") from None
    # No HTML form can send this type.
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json" and (body or kind):
        raise HttpError(415, "The body must be JSON.", "Send `Content-Type: application/json`.")
    return bytes(body)


def _parsed(body: bytes) -> Any:
    try:
        value = json.loads(body or b"{}")
    except ValueError as error:
        raise HttpError(400, f"The body is not JSON: {error}.", _HINT) from None
    except RecursionError:
        raise HttpError(400, "The body nests too deeply.", "Flatten it.") from None
    _check_nesting(value, 0)
    return value


def _check_nesting(value: Any, depth: int) -> None:
    check_depth(depth)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_nesting(item, depth + 1)

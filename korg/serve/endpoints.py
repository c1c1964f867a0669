"""Makes routes of functions: typed input within limits, JSON out, `{error, hint}` on failure."""

import json
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from korg.errors import KorgError, Refusal
from korg.ledger.lines import DamagedLedger
from korg.ledger.values import check_depth


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        # ASCII, because a file's name or an agent's text may hold a lone surrogate.
        return json.dumps(content, separators=(",", ":"), allow_nan=False, default=asdict).encode()


class HttpError(KorgError):
    """`more` holds the other keys of korg 0.1's reply."""

    def __init__(
        self,
        status: int,
        message: str,
        hint: str | None = None,
        headers: Mapping[str, str] | None = None,
        **more: object,
    ) -> None:
        super().__init__(message, hint)
        self.status, self.headers, self.more = status, headers, more


async def on_error(_: Request, error: Exception) -> Response:
    known = _as_http(error)
    body = {"error": known.message, "hint": known.hint} | known.more
    return Reply(body, known.status, known.headers)


def _as_http(error: Exception) -> HttpError:
    match error:
        case HttpError():
            return error
        case Refusal() | DamagedLedger():
            return HttpError(409, error.message, error.hint)
        case KorgError():
            return HttpError(400, error.message, error.hint)
        case HTTPException():
            hint = "docs/http-and-mcp.md lists the routes and their methods."
            return HttpError(error.status_code, f"{error.detail}.", hint, error.headers)
        case OSError():
            hint = "Check the permissions and the free space of the project and of korg's home."
            return HttpError(503, f"{error.strerror or error}.", hint)
    return HttpError(500, f"korg has a bug: {error!r}.", "Report what the server printed.")


T = TypeVar("T")

MAX_BODY_BYTES = 8 * 2**20

_HINT = "docs/http-and-mcp.md has each route's fields."


def route(method: str, path: str, handler: Callable[..., Any]) -> Route:
    """`handler` blocks, so it runs in a thread. What it returns is sent as JSON.

    Its parameters are the fields of a POST's body or of a GET's query. A handler that declares
    one parameter, `given`, gets them as a whole.
    """
    hints = get_type_hints(handler, include_extras=True)
    fields = [
        (name, hints[name], msgspec.NODEFAULT if each.default is each.empty else each.default)
        for name, each in signature(handler).parameters.items()
    ]
    # An action refuses a field that it does not know: a misspelt dry_run must not rewind.
    posted = method == "POST"
    shape: Any = hints.get("given") or msgspec.defstruct(
        "Fields", fields, forbid_unknown_fields=posted
    )

    def answer(request: Request, body: bytes) -> Response:
        given = converted(_parsed(body), shape) if posted else parameters(request, shape)
        result = handler(given) if "given" in hints else handler(**msgspec.structs.asdict(given))
        return result if isinstance(result, Response) else Reply(result)

    async def handle(request: Request) -> Response:
        body = await _body(request) if posted else b""
        return await run_in_threadpool(answer, request, body)

    return Route(path, handle, methods=[method])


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

"""Formats the server's replies as JSON, and every failure as `{error, hint}`."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from korg.errors import KorgError, Refusal
from korg.ledger.lines import DamagedLedger


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        # ASCII, because a file's name or an agent's text may hold a lone surrogate.
        return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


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


def failure(error: Exception) -> Response:
    known = _as_http(error)
    return Reply(
        {"error": known.message, "hint": known.hint} | known.more, known.status, known.headers
    )


async def on_error(_: Request, error: Exception) -> Response:
    return failure(error)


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

"""Every route, behind the guard. docs/http-and-mcp.md describes them."""

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from korg.board.board import Board
from korg.board.source import Source
from korg.errors import KorgError
from korg.serve.cockpit import CockpitRoutes
from korg.serve.guards import INGEST_PATH, Guard
from korg.serve.inputs import endpoint
from korg.serve.journal import JournalRoutes
from korg.serve.replies import on_error
from korg.serve.standalone import STATIC
from korg.serve.steering import SteeringRoutes
from korg.serve.stream import Stream
from korg.serve.verifier import verifier_page

_Handlers = dict[str, Callable[..., object]]

_PAGES = ("/", "/cockpit", "/dashboard", "/index.html")


def make_app(board: Board, source: Source, token: str, open_ingest: bool) -> ASGIApp:
    errors = dict.fromkeys((KorgError, HTTPException, OSError, Exception), on_error)
    app = Starlette(routes=[*_api(board, source), *_pages()], exception_handlers=errors)
    return Guard(app, token, open_ingest)


def _api(board: Board, source: Source) -> list[BaseRoute]:
    journal, cockpit = JournalRoutes(source), CockpitRoutes(board)
    steering = SteeringRoutes(board, source)
    reads: _Handlers = {
        "/api/journal": journal.page,
        "/api/blob/{sha256}": journal.blob,
        "/api/capabilities": steering.capabilities,
        "/api/projections/campaign": steering.projection,
        "/api/project": cockpit.project,
        "/api/rows": cockpit.rows,
        "/api/sessions": cockpit.sessions,
        "/api/swarm": cockpit.swarm,
        "/api/chain": cockpit.chain,
        "/api/detail/{seq}": cockpit.detail,
        "/api/diff": cockpit.diff,
        "/api/files/{seq}": cockpit.files,
        "/api/file/{seq}": cockpit.file,
        "/api/blame/{seq}": cockpit.blame,
        "/api/checkpoints": cockpit.checkpoints,
    }
    actions: _Handlers = {
        INGEST_PATH: journal.append,
        "/api/mode": steering.mode,
        "/api/override": steering.override,
        "/api/campaign/abort": steering.abort,
        "/api/campaign": cockpit.campaign,
        "/api/decide": cockpit.decide,
        "/api/rewind": cockpit.rewind,
        "/api/redo": cockpit.redo,
        "/api/undo": cockpit.undo,
        "/api/checkpoints": cockpit.checkpoint,
        "/api/checkpoints/restore": cockpit.restore,
        "/api/fork": cockpit.fork,
    }
    return [
        Route("/api/events", Stream(source).events),
        *(Route(path, endpoint(read)) for path, read in reads.items()),
        *(Route(path, endpoint(action), methods=["POST"]) for path, action in actions.items()),
    ]


def _pages() -> list[BaseRoute]:
    static = StaticFiles(directory=STATIC)

    async def index(request: Request) -> Response:
        return await static.get_response("index.html", request.scope)

    pages = [Route(path, index) for path in _PAGES]
    return [*pages, Route("/verify", _verifier), Mount("/static", static)]


def _verifier(_: Request) -> Response:
    html, policy = verifier_page()
    # A page's own policy cannot forbid framing.
    headers = {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}
    return HTMLResponse(html, headers=headers)

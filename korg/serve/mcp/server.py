"""The protocol's methods, over stdio. What blocks runs in a thread."""

from collections.abc import Callable
from contextlib import closing
from inspect import getdoc
from pathlib import Path
from typing import Any, get_type_hints

import anyio
import msgspec
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from korg import __version__
from korg.board.source import Source
from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.ledger import Ledger
from korg.serve.mcp import resources
from korg.serve.mcp.subscriptions import Subscriptions
from korg.serve.mcp.tools import Tools
from korg.serve.mcp.wire import as_text, explained, schema_of

Tool = Callable[[Any], Json]


def serve(root: Path, allow_rewind: bool) -> None:
    """Until the client closes stdin."""
    with closing(Source(root)) as source:
        anyio.run(_Methods(source, allow_rewind).run)


class _Methods:
    def __init__(self, source: Source, allow_rewind: bool) -> None:
        self._source = source
        self._tools = Tools(source, allow_rewind)

    async def run(self) -> None:
        subscriptions = Subscriptions(self._ledger)
        server = Server(
            "korg",
            version=__version__,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_subscribe_resource=subscriptions.subscribe,
            on_unsubscribe_resource=subscriptions.unsubscribe,
            on_subscriptions_listen=subscriptions.listen,
        )
        # While it serves, the SDK points file descriptor 1 at stderr, so no print reaches the wire.
        async with stdio_server() as (reader, writer), anyio.create_task_group() as tasks:
            tasks.start_soon(subscriptions.poll)
            await server.run(reader, writer, server.create_initialization_options())
            tasks.cancel_scope.cancel()

    def _ledger(self) -> Ledger | None:
        project = self._source.find()
        return project.ledger if project else None

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[self._listed(tool) for tool in self._tools.offered])

    def _listed(self, tool: Tool) -> types.Tool:
        return types.Tool(
            name=tool.__name__,
            description=getdoc(tool),
            input_schema=schema_of(_shape(tool)),
            annotations=types.ToolAnnotations(
                read_only_hint=tool in self._tools.reading,
                destructive_hint=tool == self._tools.korg_rewind,
                open_world_hint=False,
            ),
        )

    async def _call_tool(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tool = next((each for each in self._tools.offered if each.__name__ == params.name), None)
        if tool is None:
            raise MCPError(types.METHOD_NOT_FOUND, f"There is no tool {params.name}.")
        try:
            given = msgspec.convert(params.arguments or {}, _shape(tool))
            return _result(as_text(await run_sync(tool, given)))
        except msgspec.ValidationError as error:
            return _result(f"Error: The arguments are not valid: {error}.", failed=True)
        except (KorgError, OSError) as error:
            return _result(f"Error: {explained(error)}", failed=True)

    async def _list_resources(self, *_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=resources.fixed_resources())

    async def _list_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=resources.templates())

    async def _read_resource(
        self, context: ServerRequestContext, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        contents = await run_sync(resources.read, self._ledger, params.uri)
        return types.ReadResourceResult(contents=[contents])


def _shape(tool: Tool) -> Any:
    return get_type_hints(tool)["given"]


def _result(text: str, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

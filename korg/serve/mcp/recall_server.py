"""The server of `korg-recall-mcp`, which has korg 0.1's one tool and its error codes."""

import anyio
import msgspec
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from korg import __version__
from korg.errors import KorgError
from korg.serve.mcp.recall_tool import DESCRIPTION, RecallArguments, RecallTool
from korg.serve.mcp.wire import explained, schema_of


def serve_recall(recall_tool: RecallTool) -> None:
    """Until the client closes stdin."""

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name != "recall":
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name}.")
        try:
            given = msgspec.convert(params.arguments or {}, RecallArguments)
            text = await run_sync(recall_tool.ask, given)
        except msgspec.ValidationError as error:
            raise MCPError(types.INTERNAL_ERROR, f"The arguments are not valid: {error}.") from None
        except (KorgError, OSError) as error:
            raise MCPError(types.INTERNAL_ERROR, explained(error)) from None
        return types.CallToolResult(content=[types.TextContent(text=text)])

    async def run() -> None:
        server = Server(
            "korg-recall", version=__version__, on_list_tools=_list_tools, on_call_tool=call_tool
        )
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(run)


async def _list_tools(*_: object) -> types.ListToolsResult:
    tool = types.Tool(
        name="recall",
        description=DESCRIPTION,
        input_schema=schema_of(RecallArguments),
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
    return types.ListToolsResult(tools=[tool])

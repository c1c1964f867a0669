"""`korg mcp`."""

import signal

from korg.cli.options import GLOBAL, flag
from korg.history.project import project_root


def command(
    allow_rewind: bool = flag("--allow-rewind", "Let the agent rewind this project's folder."),
) -> None:
    """Give an agent this project's history, as an MCP server on stdin and stdout.

    The agent starts it: add the command `korg mcp` to the agent's MCP servers.
    """
    from korg.serve.mcp.server import serve

    die_on_signals()
    serve(project_root(GLOBAL.repo), allow_rewind)


def die_on_signals() -> None:
    # A clean stop would wait for the thread that reads stdin. What was acknowledged is on disk.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)

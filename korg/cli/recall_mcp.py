"""`korg-recall-mcp`, with korg 0.1's flags."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NoReturn

import typer
from typer.main import get_command

from korg import __version__
from korg.cli.calling import run
from korg.cli.help import format_help
from korg.cli.mcp import die_on_signals
from korg.cli.options import argument, flag, option
from korg.cli.output import INTERRUPTED, emit_json, notice
from korg.cli.tree import call_with_typer, for_typer
from korg.history.recall import LEAST_COSINE
from korg.ledger.canonical import Json
from korg.serve.mcp.recall_tool import DESCRIPTION, ClassicMode, RecallArguments, RecallTool
from korg.serve.mcp.wire import schema_of

PROGRAM = "korg-recall-mcp"


def main() -> NoReturn:
    sys.exit(run(lambda: call_with_typer(_load(), PROGRAM)))


def _load() -> Any:
    app = typer.Typer(add_completion=False)
    app.command(context_settings={"help_option_names": ["--help", "-h"]})(for_typer(command))
    built: Any = get_command(app)
    built.format_help = format_help
    return built


def command(
    # A caller that has read `--introspect` gives the `command_id` as the first word.
    word: Literal["recall"] | None = argument("[recall]", "Ignored."),
    ledger: list[Path] | None = option(
        "PATH",
        "A ledger file, or a folder of *.jsonl. Repeatable. "
        "Default: ~/.korg/sessions if it exists, else all of korg's projects.",
    ),
    query: str | None = option("TEXT", "Search once instead of serving."),
    top_n: int = option("N", "With --query: how many matches.", default=5, min=1, max=50),
    min_score: float = option(
        "X", "With --query: the least cosine of a match.", default=LEAST_COSINE
    ),
    mode: ClassicMode = option(None, "With --query: auto, semantic or substring.", default="auto"),
    introspect: bool = flag("--introspect", "Describe this program as JSON."),
) -> None:
    """Let an agent search earlier sessions, as an MCP server on stdin and stdout."""
    if introspect:
        emit_json(_description())
        return
    paths = [path.expanduser() for path in ledger or ()]
    for path in paths:
        if not path.exists():
            notice(f"{path} does not exist.")
    with closing(RecallTool(paths)) as tool:
        if query is not None:
            print(tool.ask(RecallArguments(query, top_n, min_score, mode)))
            return
        from korg.serve.mcp.recall_server import serve_recall

        die_on_signals()
        serve_recall(tool)


def _description() -> Json:
    schema = schema_of(RecallArguments)
    # A caller turns each property into a flag, and this one has none.
    del schema["properties"]["tool_filter"]
    recall = {
        "command_id": "recall",
        "name": "recall",
        "description": DESCRIPTION,
        "surfaces": ["cli", "mcp"],
        "input_schema": schema,
        "capabilities": {
            "output_mode": "text",
            "side_effects": "fs_read",
            "requires_project": False,
            "long_running": False,
            "stateful": False,
            "reads_stdin": False,
            "supports_output_path": False,
        },
    }
    return {
        "schema": "korg:introspect@v1",
        "binary": PROGRAM,
        "version": __version__,
        "callables_declared": True,
        "callables": [recall],
        "exit_codes": {"0": "success", "2": "usage or input error", INTERRUPTED: "interrupted"},
    }

"""Options that every command takes, before or after its name, and options that many share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from korg.agents.registry import builders
from korg.history.control import MODES
from korg.settings.schema import ENDPOINTS
from korg.text import listed


class GlobalOptions:
    repo: Path | None = None
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    mode: str | None = None


GLOBAL = GlobalOptions()
_PROVIDERS = ["deterministic (no model)", *ENDPOINTS, "rotator", *builders()]

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON on stdout.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")]
Check = Annotated[
    str | None,
    typer.Option(metavar="CMD", help="The command that must pass. Default: detected."),
]


def argument(metavar: str, help: str, *, required: bool = False) -> Any:
    """Declares a positional parameter, which is None if it is left out."""
    return typer.Argument(... if required else None, metavar=metavar, help=help)


def option(metavar: str, help: str, *names: str, default: object = None, **limits: Any) -> Any:
    """Declares an option with a value. Without `names`, it is named after its parameter."""
    return typer.Option(default, *names, metavar=metavar, help=help, **limits)


def flag(name: str, help: str, *short: str) -> Any:
    return typer.Option(False, name, *short, help=help)


def _remember(parameter: typer.CallbackParam, value: str | None) -> None:
    if value is not None and parameter.name:
        setattr(GLOBAL, parameter.name, Path(value) if parameter.name == "repo" else value)


def _option(metavar: str, help: str) -> Any:
    return typer.Option(
        metavar=metavar,
        help=help,
        callback=_remember,
        expose_value=False,
        rich_help_panel="Global options",
    )


def declare_global_options(
    repo: Annotated[str | None, _option("DIR", "The project. Default: the one you are in.")] = None,
    provider: Annotated[
        str | None,
        _option("NAME", f"{listed(_PROVIDERS, 'or')}."),
    ] = None,
    model: Annotated[str | None, _option("NAME", "The provider's model.")] = None,
    base_url: Annotated[str | None, _option("URL", "Where the provider listens.")] = None,
    mode: Annotated[str | None, _option("NAME", f"A campaign's mode: {', '.join(MODES)}.")] = None,
) -> None:
    """Never called: its signature is added to each command, and the values land in `GLOBAL`."""

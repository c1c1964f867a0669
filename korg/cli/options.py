"""How a command declares its parameters, and the options that many commands share."""

from pathlib import Path
from typing import Annotated, Any


class GlobalOptions:
    """The options that every command takes, before or after its name."""

    repo: Path | None = None
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    mode: str | None = None


GLOBAL = GlobalOptions()


class Parameter:
    """What `typer.Option` or `typer.Argument` is given, once typer is needed."""

    def __init__(self, is_option: bool, default: object, *flags: str, **settings: Any) -> None:
        self.is_option, self.default = is_option, default
        self.flags, self.settings = flags, settings


def argument(metavar: str, help: str, *, required: bool = False) -> Any:
    """Declares a positional parameter, which is None if it is left out."""
    return Parameter(False, ... if required else None, metavar=metavar, help=help)


def option(metavar: str | None, help: str, *names: str, default: object = None, **more: Any) -> Any:
    """Declares an option with a value. Without `names`, it is named after its parameter."""
    return Parameter(True, default, *names, metavar=metavar, help=help, **more)


def flag(name: str, help: str, *short: str) -> Any:
    return Parameter(True, False, name, *short, help=help)


AsJson = Annotated[bool, flag("--json", "Print JSON on stdout.")]
Yes = Annotated[bool, flag("--yes", "Do not ask.", "-y")]
DryRun = Annotated[bool, flag("--dry-run", "Only show what would change.")]
Check = Annotated[str | None, option("CMD", "The command that must pass. Default: detected.")]

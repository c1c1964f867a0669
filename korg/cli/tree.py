"""The commands as typer runs them, with help, completion and an error for each mistake."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from korg import __version__
from korg.agents.registry import builders
from korg.cli.commands import COMMANDS, RUN_A_PROGRAM, declared_command
from korg.cli.help import format_help
from korg.cli.options import GLOBAL, Parameter
from korg.cli.output import stop_writing
from korg.errors import KorgError
from korg.history.control import MODES
from korg.settings.schema import ENDPOINTS
from korg.text import listed

HELP = """The flight recorder, undo button and proof for AI coding agents.

\b
korg demo                           see it work, in a scratch folder
korg setup                          record your coding agents
korg --goal "Fix the failing test"  put korg to work here (see campaign)
korg prompts                        see what each prompt did
korg undo                           take the last prompt back, and keep the rest
korg rewind                         go back to before a prompt
korg verify                         check that the record is unchanged
"""

_ROOT_FLAGS = ("--help", "-h", "--version", "--install-completion", "--show-completion")
_CONTEXT = {"help_option_names": ["--help", "-h"]}
_PROVIDERS = ["deterministic (no model)", *ENDPOINTS, "rotator", *builders()]


def _remember(parameter: typer.CallbackParam, value: str | None) -> None:
    if value is not None and parameter.name:
        setattr(GLOBAL, parameter.name, Path(value) if parameter.name == "repo" else value)


def _global(metavar: str, help: str) -> Any:
    return typer.Option(
        metavar=metavar,
        help=help,
        callback=_remember,
        expose_value=False,
        rich_help_panel="Global options",
    )


def _global_options(
    repo: Annotated[str | None, _global("DIR", "The project. Default: the one you are in.")] = None,
    provider: Annotated[
        str | None,
        _global("NAME", f"{listed(_PROVIDERS, 'or')}."),
    ] = None,
    model: Annotated[str | None, _global("NAME", "The provider's model.")] = None,
    base_url: Annotated[str | None, _global("URL", "Where the provider listens.")] = None,
    mode: Annotated[str | None, _global("NAME", f"A campaign's mode: {', '.join(MODES)}.")] = None,
) -> None:
    """Never called: its signature is added to each command, and the values land in `GLOBAL`."""


def for_typer(function: Any) -> Any:
    """A copy of `function` that has typer's declaration in place of each `Parameter`."""

    def converted(value: Any, *, annotated: bool = False) -> Any:
        if not isinstance(value, Parameter):
            return value
        declare: Any = typer.Option if value.is_option else typer.Argument
        return declare(*([] if annotated else [value.default]), *value.flags, **value.settings)

    def hint(kind: Any) -> Any:
        if not hasattr(kind, "__metadata__"):
            return kind
        return Annotated[kind.__origin__, converted(kind.__metadata__[0], annotated=True)]

    defaults = tuple(map(converted, function.__defaults__ or ()))
    copy = FunctionType(function.__code__, function.__globals__, None, defaults)
    copy.__annotations__ = {name: hint(kind) for name, kind in function.__annotations__.items()}
    return copy


def _group(app: typer.Typer) -> Any:
    for each in filter(None, (app.registered_callback, *app.registered_commands)):
        each.callback = for_typer(each.callback)
    return get_command(app)


def _built(function: Callable[..., None], name: str) -> Any:
    app = typer.Typer(add_completion=False)
    settings = _CONTEXT | {"allow_interspersed_args": name not in RUN_A_PROGRAM}
    app.command(name, context_settings=settings)(for_typer(function))
    return get_command(app)


def _dressed(command: Any) -> Any:
    """`command` and its subcommands, with the global options and korg's help."""
    command.format_help = format_help
    # `seal anchor` has a --repo of its own, as in korg 0.1.
    taken = {flag for param in command.params for flag in param.opts}
    shared = _built(_global_options, "global").params
    command.params += [param for param in shared if taken.isdisjoint(param.opts)]
    for child in getattr(command, "commands", {}).values():
        _dressed(child)
    return command


def load_command(name: str) -> Any:
    declared = declared_command(name)
    command = _group(declared) if isinstance(declared, typer.Typer) else _built(declared, name)
    command.name, command.rich_help_panel = name, COMMANDS[name]
    return _dressed(command)


class _Root(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return load_command(cmd_name) if cmd_name in COMMANDS else None

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and _is_campaign(self._first_word(args)):
            args = ["campaign", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Typer would exit with 1, which means that the answer is no.
            stop_writing()

    def _first_word(self, args: list[str]) -> str | None:
        """The first argument that is neither a global option nor its value."""
        take_value = {flag for param in self.params for flag in param.opts} - set(_ROOT_FLAGS)
        words = iter(args)
        for word in words:
            if word in take_value:
                next(words, None)
            elif word.partition("=")[0] not in take_value:
                return word
        return None


def _is_campaign(word: str | None) -> bool:
    """`korg --goal TASK` and `korg TASK` are short for `korg campaign`."""
    if word is None or word in COMMANDS or word in _ROOT_FLAGS:
        return False
    # A task in a script that has no spaces is still a task.
    if word.startswith("-") or len(word.split()) > 1 or not word.isascii():
        return True
    close = get_close_matches(word, [*COMMANDS, "--help", "--version"], n=1)
    raise KorgError(
        f"`{word}` is not a korg command.",
        f"Did you mean `korg {close[0]}`?"
        if close
        else 'See `korg --help`. A task goes in quotes: korg --goal "Fix the failing test"',
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"korg {__version__}")
        raise typer.Exit


def _root(
    ctx: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    if ctx.invoked_subcommand is None:
        from korg.cli.overview import show_overview

        if not show_overview():
            print(ctx.get_help())


def load_root() -> Any:
    app = typer.Typer(cls=_Root, help=HELP, context_settings=_CONTEXT)
    app.callback(invoke_without_command=True)(_root)
    return _dressed(get_command(app))


def call_with_typer(command: Any, program: str) -> int:
    try:
        return int(command.main(prog_name=program, standalone_mode=False) or 0)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else program} --help`."
        raise KorgError(error.format_message(), hint) from None
    except typer.Abort:
        raise KeyboardInterrupt from None

"""Names the commands, and runs a plain command line without loading typer, which is slow.

Whatever is in any doubt is left to typer: help, completion, mistakes and the rarer types of value.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from types import FunctionType
from typing import Any

from korg.cli.options import GLOBAL, GlobalOptions, Parameter

# Each command and its heading in --help. Its module exports `command`: a function or a Typer.
COMMANDS = {
    "demo": "Start here",
    "setup": "Start here",
    "status": "Start here",
    "campaign": "Run",
    "run-once": "Run",
    "resume": "Run",
    "apply": "Run",
    "exec": "Run",
    "prompts": "Inspect",
    "log": "Inspect",
    "show": "Inspect",
    "diff": "Inspect",
    "sessions": "Inspect",
    "blame": "Inspect",
    "bisect": "Inspect",
    "recall": "Inspect",
    "replay": "Inspect",
    "undo": "Go back",
    "rewind": "Go back",
    "redo": "Go back",
    "reopen": "Go back",
    "checkpoints": "Go back",
    "fork": "Go back",
    "verify": "Prove",
    "seal": "Prove",
    "export": "Prove",
    "sync": "Prove",
    "tui": "Watch",
    "serve": "Watch",
    "lsp": "Watch",
    "import": "Capture",
    "proxy": "Capture",
    "mcp": "Capture",
    "hook": "Capture",
    "doctor": "Look after",
    "projects": "Look after",
    "gc": "Look after",
    "forget": "Look after",
    "index": "Look after",
}

# Everything after the name of a program to run belongs to that program.
RUN_A_PROGRAM = ("exec", "bisect")


def declared_command(name: str) -> Any:
    """What the command's module exports. No other command's module is imported."""
    module = f"{name}_" if iskeyword(name) else name.replace("-", "_")
    return import_module(f"korg.cli.{module}").command


def plain_call(words: list[str]) -> Callable[[], object] | None:
    """The call that typer would make of `words`, if that is beyond doubt."""
    if not words or words[0] not in COMMANDS or words[0] in RUN_A_PROGRAM:
        return None
    function = declared_command(words[0])
    if not isinstance(function, FunctionType):
        return None
    try:
        values, shared = _parse(_parameters(function), words[1:])
    except (KeyError, ValueError):
        return None
    for name, value in shared.items():
        setattr(GLOBAL, name, Path(value) if name == "repo" else value)
    return partial(function, **values)


def _parameters(function: FunctionType) -> dict[str, tuple[Parameter, Any, Any]]:
    """Each parameter's declaration, type and default. Raises `ValueError` unless korg's own."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    found = {}
    for name, default in zip(names, function.__defaults__ or (), strict=True):
        kind, declared = function.__annotations__[name], default
        if hasattr(kind, "__metadata__"):
            kind, declared = kind.__origin__, kind.__metadata__[0]
        if not isinstance(declared, Parameter) or declared.default is ...:
            raise ValueError(name)
        found[name] = declared, kind, declared.default if declared is default else default
    return found


def _parse(
    parameters: dict[str, tuple[Parameter, Any, Any]], words: list[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The command's own values, and those of the global options."""
    values = {name: default for name, (_, _, default) in parameters.items()}
    shared, positional, rest = {}, list[str](), iter(words)
    globals_by_flag = {_flag(name): name for name in GlobalOptions.__annotations__}
    by_flag = {
        flag: name
        for name, (declared, _, _) in parameters.items()
        if declared.is_option
        for flag in declared.flags or [_flag(name)]
    }
    for word in rest:
        if word == "--":
            positional += rest
        elif not word.startswith("-"):
            positional.append(word)
        elif word in by_flag and parameters[by_flag[word]][1] is bool:
            values[by_flag[word]] = True
        elif (value := next(rest, "-")).startswith("-"):
            raise ValueError(word)
        elif word in by_flag:
            values[by_flag[word]] = _value(value, *parameters[by_flag[word]][:2])
        else:
            shared[globals_by_flag[word]] = value
    for name, (declared, kind, _) in parameters.items():
        if positional and not declared.is_option:
            if kind == list[str] | None:
                values[name], positional = positional, []
            else:
                values[name] = _value(positional.pop(0), declared, kind)
    if positional:
        raise ValueError(positional)
    return values, shared


def _value(word: str, declared: Parameter, kind: Any) -> str | int:
    if "callback" in (limits := declared.settings):
        raise ValueError(word)
    if kind in (str, str | None):
        return word
    if kind in (int, int | None):
        number = int(word)
        if limits.get("min", number) <= number <= limits.get("max", number):
            return number
    raise ValueError(word)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"

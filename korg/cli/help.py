"""`--help`, as plain text that reads the same on a terminal, in a pipe and in the docs."""

from inspect import cleandoc
from typing import Any

Row = tuple[str, str]


def format_help(ctx: Any, formatter: Any) -> None:
    command = ctx.command
    arguments = [p for p in command.params if p.param_type_name == "argument" and not p.hidden]
    words = ["[OPTIONS]", *(_name(p) if p.required else f"[{_name(p)}]" for p in arguments)]
    sections: dict[str, list[Row]] = {"Arguments": [(_name(p), p.help or "") for p in arguments]}
    if hasattr(command, "list_commands"):
        words.append("[COMMAND]")
        for name in command.list_commands(ctx):
            child = command.get_command(ctx, name)
            summary = cleandoc(child.help or "").partition("\n\n")[0]
            sections.setdefault(_heading(child, "Commands"), []).append((name, summary))
    sections["Options"] = []
    for option in command.get_params(ctx):
        if option not in arguments and not option.hidden:
            row = _flags(option), option.help or ""
            sections.setdefault(_heading(option, "Options"), []).append(row)

    formatter.write_usage(ctx.command_path, " ".join(words))
    formatter.write_paragraph()
    formatter.write_text(cleandoc(command.help or ""))
    # Lists of commands share one column.
    width = max(map(len, command.list_commands(ctx))) if hasattr(command, "list_commands") else 0
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl([(term.ljust(width), text) for term, text in rows])


def _heading(item: Any, default: str) -> str:
    return item.rich_help_panel if isinstance(item.rich_help_panel, str) else default


def _name(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper()).strip("[]")


def _flags(option: Any) -> str:
    flags = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    return flags if option.is_flag else f"{flags} {option.metavar or option.name.upper()}"

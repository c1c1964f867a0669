"""Where commands print. Nothing printed here is read as markup."""

import json
import os
import signal
import sys
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from korg.cli.styled import Text
from korg.errors import Refusal
from korg.text import printable

if TYPE_CHECKING:
    import rich.console

READER_GONE = 128 + signal.SIGPIPE
INTERRUPTED = 128 + signal.SIGINT


class Exit(Exception):
    """Ends a command that has said all there is to say."""

    def __init__(self, code: int) -> None:
        self.code = code


def discard(*streams: TextIO) -> None:
    """Gives up streams that take no more. Python flushes on its way out, and would complain."""
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def stop_writing() -> NoReturn:
    """End without a word when a reader such as `head` has had enough."""
    discard(sys.stdout, sys.stderr)
    sys.exit(READER_GONE)


class Console:
    """Prints lines itself, and loads rich for the rest. Both read the environment alike."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._stderr = stderr

    @property
    def _file(self) -> TextIO:
        file = sys.stderr if self._stderr else sys.stdout
        # A live display puts a proxy in its place.
        return getattr(file, "rich_proxied_file", file)

    @cached_property
    def rich(self) -> "rich.console.Console":
        from rich.console import Console

        class Quiet(Console):
            def on_broken_pipe(self) -> None:
                stop_writing()

        return Quiet(
            markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=self._stderr
        )

    @property
    def is_terminal(self) -> bool:
        if (compatible := os.environ.get("TTY_COMPATIBLE")) in ("0", "1"):
            return compatible == "1"
        forced = os.environ.get("FORCE_COLOR")
        return bool(self._file and self._file.isatty() if forced is None else forced)

    @property
    def _takes_codes(self) -> bool:
        return self.is_terminal and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")

    @property
    def is_interactive(self) -> bool:
        """Whether a line can be drawn again."""
        return {"0": False, "1": True}.get(os.environ.get("TTY_INTERACTIVE", ""), self._takes_codes)

    @property
    def width(self) -> int:
        if (columns := os.environ.get("COLUMNS", "")).isdecimal():
            return int(columns) or 80
        for descriptor in range(3) if self._takes_codes or not self.is_terminal else ():
            with suppress(OSError):
                return os.get_terminal_size(descriptor).columns or 80
        return 80

    def print(self, shown: Any = "", *, style: str | None = None, end: str = "\n") -> None:
        """Prints a string, a `Text` in `style`, or anything that rich can draw."""
        if isinstance(shown, str | Text):
            shown = Text.assemble(shown, style=style or "")
        # Once rich is in use, it may have a live display to keep below the line.
        if "rich" in vars(self) or not isinstance(shown, Text) or "\t" in shown.plain:
            self.rich.print(shown, end=end)
        elif file := self._file:
            coloured = not os.environ.get("NO_COLOR")
            text = shown.with_codes(coloured=coloured) if self._takes_codes else shown.plain
            try:
                print(text + end, end="", file=file, flush=True)
            except BrokenPipeError:
                stop_writing()

    def show(self, *parts: str | Text | tuple[str, str]) -> None:
        """Prints one line, made of plain texts and of (text, style) pairs."""
        self.print(Text.assemble(*parts))


out, err = Console(), Console(stderr=True)


def emit_json(value: object) -> None:
    from msgspec import to_builtins

    print(json.dumps(value, indent=2, default=to_builtins))


def notice(message: str) -> None:
    err.print(Text.assemble(("note: ", "yellow"), printable(message)))


def show_error(message: str, hint: str | None = None) -> None:
    err.print(Text.assemble(("error: ", "bold red"), printable(message)))
    if hint:
        err.print(Text.assemble(("hint: ", "cyan"), printable(hint)))


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str, *, default: bool = False) -> bool:
    return bool(_asked("confirm", question, default=default))


def ask(question: str, **settings: Any) -> Any:
    """The user's answer. `settings` are those of `typer.prompt`."""
    return _asked("prompt", question, **settings)


def _asked(how: str, question: str, **settings: Any) -> Any:
    import typer

    try:
        return getattr(typer, how)(printable(question), err=True, **settings)
    except typer.Abort:
        err.print("Interrupted.")
        raise Exit(INTERRUPTED) from None


def confirm(question: str, *, yes: bool) -> None:
    """Ask on a terminal about a change that can be undone. Without one, it goes ahead."""
    if not yes and can_ask() and not agrees(question):
        raise Refusal("Nothing was changed.")

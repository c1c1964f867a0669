"""Where commands print. Nothing printed here is read as markup."""

import json
import os
import signal
import sys
from typing import NoReturn

import typer
from msgspec import to_builtins
from rich.console import Console
from rich.text import Text

from korg.errors import Refusal
from korg.text import printable

READER_GONE = 128 + signal.SIGPIPE


def stop_writing() -> NoReturn:
    """End without a word when a reader such as `head` has had enough."""
    # Python flushes on its way out, and would complain.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(READER_GONE)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        stop_writing()

    def show(self, *parts: str | Text | tuple[str, str]) -> None:
        """Prints one line, made of plain texts and of (text, style) pairs."""
        self.print(Text.assemble(*parts))


out = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def emit_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=to_builtins))


def notice(message: str) -> None:
    err.print(Text.assemble(("note: ", "yellow"), printable(message)))


def show_error(message: str, hint: str | None = None) -> None:
    err.print(Text.assemble(("error: ", "bold red"), printable(message)))
    if hint:
        err.print(Text.assemble(("hint: ", "cyan"), printable(hint)))


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    return typer.confirm(printable(question), err=True)


def confirm(question: str, *, yes: bool) -> None:
    """Ask on a terminal about a change that can be undone. Without one, it goes ahead."""
    if not yes and can_ask() and not agrees(question):
        raise Refusal("Nothing was changed.")

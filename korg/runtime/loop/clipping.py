"""Cuts a command's output down to what a model has room for."""

import re

from korg.runtime.loop.persona import say
from korg.text import without_colour

MAX_LINES = 8
MAX_WIDTH = 200

_ESSENTIAL = re.compile(
    r"""^[>E]\s                                     # pytest: the statement and what it gave
    | ^\s*(self\.)?assert
    | ^\s*[\w.]*(Error|Exception)\b
    | ^\s*error(\[\w+\])?:(?!\ test\ failed)
    | panicked\ at | ^\s*(left|right|[Ee]xpected|[Rr]eceived|actual):
    | ^\s*\S+\.\w+:\d+(:\d+)?:\ (?!in\ |\w+$)\S     # compilers and go test
    """,
    re.VERBOSE,
)


def clipped(text: str, limit: int) -> str:
    """The start and the end of `text`, about `limit` characters in all."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 3], text[len(text) - limit * 2 // 3 :]
    return "\n".join([head, say("left_out", number=len(text) - len(head) - len(tail)), tail])


def essentials(output: str) -> str:
    """The few lines that say what failed; the last lines where none is recognised."""
    lines = [line[:MAX_WIDTH] for line in without_colour(output).splitlines() if line.strip()]
    picked = [re.sub(r"^[>E]\s", "", line).strip() for line in lines if _ESSENTIAL.search(line)]
    return "\n".join(list(dict.fromkeys(filter(None, picked)))[:MAX_LINES] or lines[-MAX_LINES:])

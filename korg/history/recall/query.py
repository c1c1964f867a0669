"""What a search asks for, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from korg.errors import KorgError

Mode = Literal["auto", "words", "semantic", "substring"]
# What is being done, how many events are done, and of how many.
Progress = Callable[[str, int, int], None]

MAX_QUERY_CHARS = 1000
LEAST_COSINE = 0.3


@dataclass(frozen=True)
class RecallQuery:
    text: str
    limit: int = 10
    mode: Mode = "auto"
    # The start of a session's name.
    session: str = ""
    tools: tuple[str, ...] = ()
    least_cosine: float = LEAST_COSINE

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise KorgError("The query is empty.", "Give a word to look for.")
        if len(self.text) > MAX_QUERY_CHARS:
            raise KorgError(
                f"The query is over {MAX_QUERY_CHARS:,} characters.", "Give a few telling words."
            )


@dataclass(frozen=True)
class RecallHit:
    seq: int
    score: float
    session: str
    agent: str
    tool: str
    timestamp: str | None
    snippet: str
    abandoned: bool = False
    # The project's folder. A ledger file has none.
    project: str | None = None


@dataclass
class RecallAnswer:
    # How it was searched: `words`, `semantic`, `substring`, or `words+semantic`.
    mode: str
    hits: list[RecallHit] = field(default_factory=list)
    # What the search did not cover.
    notes: list[str] = field(default_factory=list)

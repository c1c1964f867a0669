"""korg 0.1's `recall` tool: its arguments, the ledgers that it searches and its text."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from korg.history.recall import (
    LEAST_COSINE,
    RecallAnswer,
    RecallHit,
    RecallQuery,
    Search,
    recall_everywhere,
)
from korg.home import korg_home
from korg.serve.mcp.recall_files import LedgerFiles
from korg.settings import load_settings
from korg.similarity.measure import best_measure
from korg.text import one_line

DESCRIPTION = "Search earlier agent sessions: prompts, replies, commands and their results."
# An MCP client gives up on a call after a minute or so.
PATIENCE_SECS = 20

ClassicMode = Literal["auto", "semantic", "substring"]


class RecallArguments(Struct):
    query: str
    top_n: Annotated[int, Meta(ge=1, le=50)] = 5
    min_score: float = LEAST_COSINE
    mode: ClassicMode = "auto"
    tool_filter: list[str] | None = None

    def as_query(self) -> RecallQuery:
        tools = tuple(self.tool_filter or ())
        return RecallQuery(
            self.query, self.top_n, self.mode, tools=tools, least_cosine=self.min_score
        )


class RecallTool:
    def __init__(self, ledgers: list[Path]) -> None:
        """Without `ledgers`: korg 0.1's folder if that is there, else all of korg's projects."""
        old = korg_home() / "sessions"
        ledgers = ledgers or ([old] if old.is_dir() else [])
        self._files = LedgerFiles(ledgers) if ledgers else None

    def close(self) -> None:
        if self._files:
            self._files.close()

    def ask(self, question: RecallArguments) -> str:
        query, model_dir = question.as_query(), load_settings(korg_home()).semantic.model_dir
        if self._files is None:
            return _as_text(recall_everywhere(Search(query, model_dir, PATIENCE_SECS)))
        if query.mode == "auto":
            semantic = best_measure(model_dir).embedder is not None
            query = replace(query, mode="semantic" if semantic else "substring")
        return _as_text(self._files.recall(Search(query, model_dir, PATIENCE_SECS)))


def _as_text(answer: RecallAnswer) -> str:
    found = f"{len(answer.hits)} match(es):" if answer.hits else "no relevant matches."
    lines = [f"[recall · {answer.mode}] {found}", *map(_line, answer.hits)]
    return "\n".join(map(one_line, lines + [f"note: {note}" for note in answer.notes]))


def _line(hit: RecallHit) -> str:
    line = f"  · seq={hit.seq} score={hit.score:.2f} agent={hit.agent.removeprefix('agent:')}"
    where = f" project={hit.project}" if hit.project else ""
    return f"{line} tool={hit.tool}{where}{' abandoned' * hit.abandoned} :: {hit.snippet}"

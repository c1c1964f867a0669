"""korg 0.1's `recall` tool: its arguments, the ledgers that it searches and its text."""

import json
import threading
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from korg.errors import KorgError
from korg.history.recall import (
    LEAST_COSINE,
    SNIPPET_CHARS,
    Document,
    Match,
    RecallAnswer,
    RecallHit,
    RecallIndex,
    RecallQuery,
    Search,
    document_of,
    recall_everywhere,
)
from korg.home import korg_home
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.redaction import redact
from korg.ledger.texts import Texts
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


class LedgerFiles:
    """Searches ledger files as korg 0.1 did: in memory, past bad lines, and verifying nothing."""

    def __init__(self, paths: list[Path]) -> None:
        """Each path is a file or a folder of `*.jsonl`. It may come to exist later."""
        self._paths = paths
        self._index = RecallIndex(None)
        self._keys = count(1)
        # Where the last line read of each file starts, and that line.
        self._read: dict[Path, tuple[int, bytes]] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._index.close()

    def recall(self, search: Search) -> RecallAnswer:
        with self._lock:
            self._catch_up()
            found = search.matches(lambda: nullcontext(self._index), "the ledgers")
        return search.answer(Match(_hit(each), bm25, likeness) for each, bm25, likeness in found)

    def _catch_up(self) -> None:
        named = (sorted(p.glob("*.jsonl")) if p.is_dir() else [p] for p in self._paths)
        files = dict.fromkeys(file.resolve() for each in named for file in each if file.is_file())
        if not all(file in files and self._only_grew(file) for file in self._read):
            self._index.clear()
            self._read.clear()
        for file in files:
            self._read_on(file)

    def _only_grew(self, path: Path) -> bool:
        start, line = self._read[path]
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(len(line)) == line

    def _read_on(self, path: Path) -> None:
        start, line = self._read.get(path, (0, b""))
        with open(path, "rb") as file:
            offset = file.seek(start + len(line))
            for line in file:
                if document := _document(line, Texts(path)):
                    self._index.add(next(self._keys), document, "")
                    # Not set for a line that cannot be read, as its end may be still to come.
                    self._read[path] = offset, line
                offset += len(line)


def _document(line: bytes, texts: Texts) -> Document | None:
    try:
        envelope = json.loads(line)
        if not isinstance(envelope, dict):
            return None
        event = texts.event({"seq_id": envelope.get("seq")} | envelope)
        if not event.tool or abs(event.seq) > MAX_SAFE_INTEGER:
            return None
        args, result = (redact(value, "", set()) for value in (event.args, event.result))
    except (ValueError, RecursionError, KorgError):
        return None
    return document_of(event, event.agent, event.tool, args, result)


def _hit(document: Document) -> RecallHit:
    seq, session, agent, tool, timestamp, gist = document
    shown = one_line(" ".join(gist.split())[:SNIPPET_CHARS])
    return RecallHit(seq, 0, session, agent, tool, timestamp, shown)

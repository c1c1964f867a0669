"""Searching ledger files as korg 0.1 did: in memory, past bad lines, and verifying nothing."""

import json
import threading
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from korg.errors import KorgError
from korg.history.recall import (
    SNIPPET_CHARS,
    Document,
    Match,
    RecallAnswer,
    RecallHit,
    RecallIndex,
    Search,
    document_of,
)
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import Event
from korg.ledger.redaction import redact
from korg.text import one_line


class LedgerFiles:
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
                if document := _document(line):
                    self._index.add(next(self._keys), document, "")
                    # Not set for a line that cannot be read, as its end may be still to come.
                    self._read[path] = offset, line
                offset += len(line)


def _document(line: bytes) -> Document | None:
    try:
        envelope = json.loads(line)
        if not isinstance(envelope, dict):
            return None
        event = Event({"seq_id": envelope.get("seq")} | envelope)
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

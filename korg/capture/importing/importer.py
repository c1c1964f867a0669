"""Reads a file or a pipe into the ledger, as far as it can be read yet."""

import select
import time
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import chain, islice
from pathlib import Path
from typing import IO

from korg.agents.protocol import Agent
from korg.agents.registry import agents_with
from korg.agents.transcripts.files import Line, Unreadable, document, lines_of, opened, unpacked
from korg.agents.transcripts.parser import Item, Mark, Memory, Parser
from korg.agents.transcripts.records import Unknown
from korg.capture.importing import cursor
from korg.capture.importing.journal import OldJournal, chain_of
from korg.capture.importing.sink import Counts, Sink
from korg.history.events import LedgerCreated
from korg.history.project import Project
from korg.ledger.events import Event

STDIN = "-"

# A client's file that has not changed for so long has ended: its open calls get no result.
QUIET_SECONDS = 600
_LINES_SAMPLED = 50


def sync_transcript(project: Project, agent: Agent, path: Path, *, final: bool) -> Counts:
    """Record what is new in a client's transcript and in those of its sub-agents.

    Half a last line is left for the next time. So is, unless `final`, a call that has no result
    yet or whose step is open. A transcript that does not exist yet holds nothing.
    """
    importer = Importer(project, final=final, resuming=True)
    if path.is_file():
        importer.transcript(path, agent.transcripts.parser, Memory())
    return importer.counts


class Importer:
    """`final` says that every file has ended, or that none has. By default its age decides."""

    def __init__(
        self, project: Project, *, final: bool | None = None, resuming: bool = False
    ) -> None:
        self.counts = Counts()
        self.read: set[Path] = set()
        self._project, self._final, self._resuming = project, final, resuming
        # Told the name of the file, and how many of its bytes are read.
        self.progress: Callable[[str, int], None] = lambda name, offset: None

    def file(self, path: Path) -> None:
        """Raises `Unreadable`."""
        with opened(path) as file:
            lines = lines_of(file)
            form, head = sniff(lines)
            if form is None or form is OldJournal:
                self._document(str(path), chain(head, lines), path)
                return
        for source in form.main_files(path, head[0].row or {}) or [path]:
            self.transcript(source, form, Memory())

    def pipe(self, pipe: IO[bytes], name: str = STDIN) -> None:
        """Records as the lines arrive. Raises `Unreadable`."""
        with unpacked(pipe) as plain:
            lines = lines_of(plain)
            form, head = sniff(lines)
            if form is None or form is OldJournal:
                self._document(name, chain(head, lines), None)
                return
            sink = Sink(self._project.ledger, self.counts, form.name, final=False)
            arriving = _flushed_when_idle(chain(head, lines), pipe, sink)
            self._feed(name, arriving, form(None, Memory()), sink, final=True)

    def transcript(self, path: Path, form: type[Parser], memory: Memory) -> None:
        """A file of lines in a known format, and the files of its sub-agents."""
        if (path := path.resolve()) in self.read:
            return
        self.read.add(path)
        final = self._has_ended(path, form)
        # Only the client's own hooks know that no step of theirs will be closed any more.
        sink = Sink(self._project.ledger, self.counts, form.name, final=self._final is True)
        with opened(path) as file:
            place = cursor.resume(self._project, path, file) if self._resuming else None
            parser = form(path, place.memory if place else memory)
            lines = lines_of(file, place.offset if place else 0)
            start = Mark(
                place.offset if place else 0, copy(parser.memory), len(parser.memory.counted)
            )
            counted_to = place.read_to if place else 0
            self._feed(str(path), lines, parser, sink, final=final, counted_to=counted_to)
            if self._resuming:
                cursor.save(self._project, path, file, sink.mark or start, place)
        for companion, known in parser.companions():
            try:
                self.transcript(companion, form, known)
            except Unreadable as error:
                self.counts.skipped_files[str(companion)] = error.message

    def _has_ended(self, path: Path, form: type[Parser]) -> bool:
        if self._final is not None:
            return self._final
        return not form.grows or time.time() - path.stat().st_mtime > QUIET_SECONDS

    def _document(self, name: str, lines: Iterable[Line], path: Path | None) -> None:
        """One JSON document, or a journal, whose chain is checked before it is read."""
        with document(lines) as (plain, rows):
            form, head = sniff(rows)
            assert form, "a document's rows open no further document"
            parser = form(path, Memory())
            if isinstance(parser, OldJournal):
                parser.chain = self.counts.chains[name] = chain_of(plain, head[-1].row or {})
            sink = Sink(self._project.ledger, self.counts, form.name, final=False)
            self._feed(name, chain(head, rows), parser, sink, final=True)

    def _feed(
        self,
        name: str,
        lines: Iterable[Line],
        parser: Parser,
        sink: Sink,
        *,
        final: bool,
        counted_to: int = 0,
    ) -> None:
        self.counts.files.add(name)
        torn = 0
        for offset, data, row in lines:
            if row is None and not data.endswith(b"\n"):
                # The rest of this line may be arriving, and must not be read as the next.
                torn = 1
                break
            items: Iterable[Item]
            items = [Unknown("not a JSON object")] if row is None else parser.feed(row, offset)
            if row and parser.recognises(row):
                self._refuse_repeat(parser)
            if offset < counted_to:
                items = (item for item in items if not isinstance(item, Unknown))
            sink.take(items, len(data))
            self.progress(name, offset)
        sink.take(parser.finish(final=final))
        sink.flush()
        self.counts.waiting[name] = torn + parser.waiting() + sink.held

    def _refuse_repeat(self, parser: Parser) -> None:
        session = parser.fuller_session()
        if session and self._project.ledger.last(session=session):
            raise Unreadable(f"its session is recorded more fully as {session}")


def _flushed_when_idle(lines: Iterable[Line], pipe: IO[bytes], sink: Sink) -> Iterator[Line]:
    for line in lines:
        yield line
        if not select.select([pipe], [], [], 0)[0]:
            sink.flush()


def sniff(lines: Iterator[Line]) -> tuple[type[Parser] | None, list[Line]]:
    """The format, and the lines that were read to tell. None if they begin a JSON document."""
    parts = [agent.transcripts for agent in agents_with("transcripts")]
    forms = [form for part in parts for form in (*part.other_parsers, part.parser)]
    forms.append(OldJournal)
    head: list[Line] = []
    for line in islice(lines, _LINES_SAMPLED):
        head.append(line)
        if line.row is None:
            if len(head) == 1 and _opens_document(line.data):
                return None, head
        elif Event(line.row).type == LedgerCreated.TYPE:
            raise Unreadable("it is a ledger of this korg, which `korg projects attach` opens")
        elif form := next((form for form in forms if form.recognises(line.row)), None):
            return form, head
    if head and b"\0" in head[0].data:
        raise Unreadable("it is not UTF-8 text")
    if head and b"}\r{" in head[0].data:
        raise Unreadable("its lines end in a carriage return alone")
    raise Unreadable("it is in no format that korg imports" if head else "it is empty")


def _opens_document(data: bytes) -> bool:
    start = data.decode("utf-8-sig", errors="replace").strip()
    return start in ("{", "[") or start[:1] + start[1:20].lstrip()[:1] == "[{"

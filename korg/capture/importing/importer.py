"""Reads files, folders and pipes into the ledger, once or for as long as they grow."""

import io
import os
import select
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from copy import copy
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from korg.agents.identity import disguised_session, session_name
from korg.agents.protocol import Agent
from korg.agents.registry import agents_with
from korg.agents.transcripts.files import (
    Line,
    Unreadable,
    document,
    first_text,
    lines_of,
    opened,
    unpacked,
)
from korg.agents.transcripts.parser import Mark, Memory, Parser
from korg.agents.transcripts.records import moment
from korg.capture import atif
from korg.capture.importing import cursor
from korg.capture.importing.journal import OldJournal, chain_of
from korg.capture.importing.portions import Portion, portions
from korg.capture.importing.sink import Counts, Sink
from korg.history.events import LedgerCreated
from korg.history.project import Project
from korg.ledger.events import INFERENCE, Event

if TYPE_CHECKING:
    from korg.capture.importing.reader import Reader

STDIN = "-"

# A client's file that has not changed for so long has ended: its open calls get no result.
QUIET_SECONDS = 600
_LINES_SAMPLED = 50
_States = dict[Path, tuple[int, int]]


def sync_transcript(
    project: Project,
    agent: Agent,
    path: Path,
    *,
    final: bool,
    stopped: str | None = None,
    session_id: str = "",
) -> Counts:
    """Record what is new in a client's transcript and in those of its sub-agents.

    Half a last line is left for the next time. So is, unless `final`, a call that has no result
    yet or whose step is open. A transcript that does not exist yet holds nothing. `stopped` names
    the agent whose turn is over, and `session_id` the session to read if `path` is a database.
    """
    importer = Importer(project, final=final, resuming=True)
    importer.hooked, importer.stopped = True, stopped
    if path.is_file() and agent.transcripts.is_database(path):
        importer.stored_session(agent, path, session_id, final=final)
    elif path.is_file():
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
        # Whether a hook reads, and the agent whose stop it reports.
        self.hooked = False
        self.stopped: str | None = None
        # Told the name of the file, and how many of its bytes are read.
        self.progress: Callable[[str, int], None] = lambda name, offset: None
        self._reader: Reader | None = None

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Within the block, a second process parses the large files."""
        from korg.capture.importing.reader import Reader

        self._reader = reader = Reader(self._disguise)
        try:
            yield
        finally:
            self._reader = None
            reader.close()

    def source(self, path: Path) -> None:
        """Imports a file, a pipe or standard input, or notes why it is skipped."""
        self.counts.skipped_files.pop(str(path), None)
        try:
            for agent in agents_with("transcripts"):
                if path.is_file() and agent.transcripts.is_database(path):
                    self._database(agent, path)
                    return
            with unpacked(sys.stdin.buffer) if str(path) == STDIN else opened(path) as file:
                self._import(path, file)
        except Unreadable as error:
            self.counts.skipped_files[str(path)] = error.message

    def _import(self, path: Path, file: IO[bytes]) -> None:
        """A pipe is recorded as its lines arrive. Raises `Unreadable`."""
        name, lines = str(path), lines_of(file)
        is_pipe = name == STDIN or path.is_fifo()
        first = list(islice(lines, 1))
        lines = chain(first, lines)
        if first and atif.may_open_trajectory(first[0]):
            data = atif.rest_of(file, first[0].data)
            if trajectory := atif.trajectory_in(data):
                parser = atif.TrajectoryParser(None if is_pipe else path, self._project.ledger)
                parser.load(trajectory)
                self._feed(name, (), parser)
                return
            lines = lines_of(io.BytesIO(data))
        form, head = sniff(lines)
        if form is None or form is OldJournal:
            self._document(name, chain(head, lines), None if is_pipe else path)
        elif is_pipe:
            self._feed(name, chain(head, lines), form(None, Memory()), pipe=file)
        else:
            for main in form.main_files(path, head[0].row or {}) or [path]:
                self.transcript(main, form, Memory())

    def transcript(self, path: Path, form: type[Parser], memory: Memory) -> None:
        """A file of lines in a known format, and the files of its sub-agents."""
        if (path := path.resolve()) in self.read:
            return
        self.read.add(path)
        final = self._final
        if final is None:
            final = not form.grows or time.time() - path.stat().st_mtime > QUIET_SECONDS
        if self._reader and not self._resuming and self._reader.suits(path, form):
            with closing(self._reader.portions(path, form, memory, final=final)) as parsed:
                self._record(str(path), parsed, parser := form(path, memory))
            companions = self._reader.companions
        else:
            parser = self._read_here(path, form, memory, final=final)
            companions = parser.companions()
        for companion, known in companions:
            known.related = list(parser.memory.related)
            try:
                self.transcript(companion, form, known)
            except Unreadable as error:
                self.counts.skipped_files[str(companion)] = error.message

    def _read_here(self, path: Path, form: type[Parser], memory: Memory, *, final: bool) -> Parser:
        with opened(path) as file:
            saved = cursor.resume(self._project, path, file) if self._resuming else None
            place = saved or cursor.Cursor(0, memory)
            start = Mark(place.offset, copy(place.memory), len(place.memory.counted))
            parser, lines = form(path, place.memory), lines_of(file, place.offset)
            counted_to = place.read_to if self._resuming else None
            mark = self._feed(str(path), lines, parser, final=final, counted_to=counted_to)
            if self._resuming:
                cursor.save(self._project, path, file, mark or start, place)
        return parser

    def _database(self, agent: Agent, path: Path) -> None:
        """The sessions of this project in a database that holds those of all projects."""
        # SQLite writes to its log first, so a follower must watch that too.
        self.read |= {path, Path(f"{path}-wal")}
        if not (sessions := agent.transcripts.sessions_in(path, self._project.root)):
            raise Unreadable("it holds no session of this project")
        for session_id, changed in sessions.items():
            final = time.time() - changed > QUIET_SECONDS if self._final is None else self._final
            self.stored_session(agent, path, session_id, final=final)

    def stored_session(self, agent: Agent, path: Path, session_id: str, *, final: bool) -> None:
        """One session of a database. Reading resumes at its latest recorded model call."""
        session, part = session_name(agent.name, session_id), agent.transcripts
        latest = self._project.ledger.last(session=session, agent=agent.recorded_as, tool=INFERENCE)
        since = moment(latest.timestamp) if latest and self._resuming else None
        lines = (Line(0, b"\n", row) for row in part.rows_in(path, session_id, since))
        self._feed(str(path), lines, part.parser(path, Memory()), final=final)

    def _document(self, name: str, lines: Iterable[Line], path: Path | None) -> None:
        """One JSON document, or a journal, whose chain is checked before it is read."""
        with document(lines) as (plain, rows):
            form, head = sniff(rows)
            assert form, "a document's rows open no further document"
            parser = form(path, Memory())
            if isinstance(parser, OldJournal):
                parser.chain = self.counts.chains[name] = chain_of(plain, head[-1].row or {})
            self._feed(name, chain(head, rows), parser)

    def _feed(
        self,
        name: str,
        lines: Iterable[Line],
        parser: Parser,
        *,
        final: bool = True,
        counted_to: int | None = None,
        pipe: IO[bytes] | None = None,
    ) -> Mark | None:
        is_idle = (lambda: not select.select([pipe], [], [], 0)[0]) if pipe else None
        parsed = portions(
            lines, parser, final=final, stopped=self.stopped, counted_to=counted_to, is_idle=is_idle
        )
        return self._record(name, parsed, parser)

    def _record(self, name: str, parsed: Iterable[Portion], parser: Parser) -> Mark | None:
        """Returns the last place from which reading could resume."""
        # Only the client's own hooks know that no step of theirs will be closed any more.
        ended = self._final is True
        sink = Sink(self._project, self.counts, parser, final=ended, hooked=self.hooked)
        parser.disguise = self._disguise
        self.counts.files.add(name)
        for portion in parsed:
            if self._is_repeat(parser, portion.fuller_session):
                return None
            sink.take(portion)
            self.progress(name, portion.offset)
        self.counts.waiting[name] = portion.waiting + sink.held
        return sink.mark

    def _disguise(self, session: str) -> str:
        return disguised_session(self._project.ledger, session)

    def _is_repeat(self, parser: Parser, session: str | None) -> bool:
        """Whether a client's own transcript has nothing to add. A saved stream is refused."""
        if not (session and self._project.ledger.last(session=session)):
            return False
        if any(type(parser) is agent.transcripts.parser for agent in agents_with("transcripts")):
            return True
        raise Unreadable(f"its session is recorded more fully as {session}")


def sniff(lines: Iterator[Line]) -> tuple[type[Parser] | None, list[Line]]:
    """The format, and the lines that were read to tell. None if they begin a JSON document."""
    parts = [agent.transcripts for agent in agents_with("transcripts")]
    forms = [form for part in parts for form in (*part.other_parsers, part.parser)]
    forms.append(OldJournal)
    forms.sort(key=lambda form: -form.precedence)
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


def import_paths(importer: Importer, paths: Iterable[Path]) -> None:
    with importer.reading_ahead():
        for path in sorted(_expand(paths), key=_turn):
            importer.source(path)


class Follower:
    """Reads again whatever changed since it last looked."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        # By source: its size and time, and those of its sub-agents' files, before it was read.
        self._seen: dict[Path, _States] = {}

    def look(self, paths: Iterable[Path]) -> None:
        states = {path: _states(self._seen.get(path) or [path]) for path in _expand(paths)}
        changed = [path for path in states if states[path] != self._seen.get(path)]
        for path in sorted(changed, key=_turn):
            self._importer.read.clear()
            self._importer.source(path)
            # A file that is new here has no state yet, so it is read once more.
            self._seen[path] = dict.fromkeys(self._importer.read, (-1, -1)) | states[path]


def past_sessions(root: Path) -> list[Path]:
    """Every agent's transcripts of the sessions that began in the project."""
    return [path for agent in agents_with("transcripts") for path in agent.transcripts.find(root)]


def _turn(path: Path) -> tuple[bool, str]:
    """Sorts files into the order in which they are read.

    A session comes before its forks, so that it keeps its history. A file that shows less than a
    transcript comes last, so that the transcript wins. A trajectory that names other files comes
    before them, so that they join its session.
    """
    if path.is_file():
        with suppress(Unreadable), opened(path) as file:
            lines = lines_of(file)
            first = list(islice(lines, 1))
            if first and atif.may_open_trajectory(first[0]):
                if not atif.names_version(data := atif.rest_of(file, first[0].data)):
                    return False, ""
                # `trajectory.json` goes on in `trajectory.cont-1.json`, which may name files too.
                return not atif.names_files(data), f"{len(path.name):04}"
            form, _ = sniff(chain(first, lines))
            if form and form.resumes and not form.partial:
                return False, first_text(path, "timestamp") or ""
            return form is not None and form.partial, ""
    return False, ""


def _expand(paths: Iterable[Path]) -> Iterator[Path]:
    """Replaces each folder by the files in it, its own before those of its subfolders."""
    skipped = tuple(end for a in agents_with("transcripts") for end in a.transcripts.side_files)
    for path in paths:
        if not path.is_dir():
            yield path
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(set(folders) - {".git"})
            files = (Path(parent, name) for name in sorted(names) if not name.endswith(skipped))
            yield from filter(Path.is_file, files)


def _states(paths: Iterable[Path]) -> _States:
    states = {}
    for path in paths:
        with suppress(OSError):
            stat = path.stat()
            states[path] = stat.st_size, stat.st_mtime_ns
    return states

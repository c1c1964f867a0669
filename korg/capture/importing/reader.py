"""A second process that parses a large file, one portion ahead of the one that is being recorded.

It only reads. It is started afresh, as a fork would share the ledger's lock and index.
"""

import copyreg
import gc
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import fields
from multiprocessing.connection import Connection, Pipe
from operator import attrgetter
from pathlib import Path
from typing import Any

from korg.agents.transcripts.files import Unreadable, lines_of, opened
from korg.agents.transcripts.parser import Memory, Parser
from korg.agents.transcripts.records import Record
from korg.capture.importing.portions import TOO_DEEP, Portion, draft_of, portions
from korg.ledger.events import Draft

# A smaller file is parsed in less time than the process takes to start.
_LARGE_BYTES = 8 * 2**20


class Reader:
    """The process starts with the first file, and ends at `close` or with this one."""

    def __init__(self, disguise: Callable[[str], str]) -> None:
        """`disguise` answers for `Parser.disguise`, as the process has no ledger."""
        self._disguise = disguise
        self._running: tuple[Connection, subprocess.Popen[bytes]] | None = None
        # What `Parser.companions` gave for the last file that was read to its end.
        self.companions: list[tuple[Path, Memory]] = []

    @staticmethod
    def suits(path: Path, form: type[Parser]) -> bool:
        # Another process may not find a plugin's parser, and /dev/fd/3 is not the same file there.
        is_reachable = form.__module__.startswith("korg.") and not path.is_relative_to("/dev/fd")
        return is_reachable and path.stat().st_size >= _LARGE_BYTES

    def portions(
        self, path: Path, form: type[Parser], memory: Memory, *, final: bool
    ) -> Generator[Portion, None, None]:
        self.companions = []
        try:
            answer = self._next((path, form, memory, final))
            while isinstance(answer, Portion):
                yield answer
                answer = self._next()
        except BaseException:
            # The rest of this file must not be taken for the next.
            self.close()
            raise
        self.companions = answer

    def close(self) -> None:
        if self._running:
            (connection, process), self._running = self._running, None
            connection.close()
            process.kill()
            process.wait()

    def _next(self, request: object = None) -> Any:
        """The next answer. One that is an exception is raised."""
        if not self._running:
            ours, theirs = Pipe()
            with theirs:
                # -P keeps the project's own modules out. In its own group it gets no Ctrl-C.
                command = [sys.executable, "-P", "-m", __name__]
                process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            self._running = ours, process
        try:
            if request:
                self._running[0].send(request)
            while isinstance(answer := self._running[0].recv(), str):
                self._running[0].send(self._disguise(answer))
        except (EOFError, OSError):
            raise ChildProcessError("The process that parses ended early; run this again") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def _read_file(connection: Connection) -> None:
    def disguise(name: str) -> str:
        connection.send(name)
        return str(connection.recv())

    path, form, memory, final = connection.recv()
    parser = form(path, memory)
    parser.disguise = disguise
    try:
        with opened(path) as file:
            for portion in portions(lines_of(file), parser, final=final):
                connection.send_bytes(_pickled(portion, parser.name))
        connection.send(parser.companions())
    except (Unreadable, OSError) as error:
        connection.send(error)


def _pickled(portion: Portion, form: str) -> bytes:
    portion.drafts = {
        record: draft_of(record, form)
        for record in portion.items
        # The others are changed by what the ledger holds.
        if isinstance(record, Record) and not (record.unfinished or record.running_total)
    }
    try:
        return pickle.dumps(portion)
    except RecursionError:
        # The ledger refuses far fewer levels than pickle does.
        kept = [item for item in portion.items if _can_be_pickled(item)]
        portion.unknown += [TOO_DEEP] * (len(portion.items) - len(kept))
        portion.items, portion.drafts = kept, {}
        return pickle.dumps(portion)


def _can_be_pickled(item: object) -> bool:
    try:
        # With levels to spare for the portion around it.
        pickle.dumps([[[[[[item]]]]]])
    except RecursionError:
        return False
    return True


def _pickle_as_arguments(kind: Any) -> None:
    """Both sides then take a fraction of the time that they do for named slots."""
    values = attrgetter(*(field.name for field in fields(kind)))
    copyreg.pickle(kind, lambda instance: (kind, values(instance)))


if __name__ == "__main__":
    _pickle_as_arguments(Record)
    _pickle_as_arguments(Draft)
    gc.set_threshold(100_000)
    with suppress(EOFError, OSError):
        parent = Connection(sys.stdin.fileno())
        while True:
            _read_file(parent)

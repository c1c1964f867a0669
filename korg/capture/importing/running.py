"""An import of many sources, once or for as long as they grow."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from korg.capture.importing.files import Unreadable
from korg.capture.importing.importer import STDIN, Importer
from korg.capture.importing.sources import expand, is_partial

_States = dict[Path, tuple[int, int]]


def import_paths(importer: Importer, paths: Iterable[Path]) -> None:
    for path in _in_order(expand(paths)):
        _import(importer, path)


class Follower:
    """Reads again whatever changed since it last looked."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        # By source: its size and time, and those of its sub-agents' files, before it was read.
        self._seen: dict[Path, _States] = {}

    def look(self, paths: Iterable[Path]) -> None:
        states = {path: _states(self._seen.get(path) or [path]) for path in expand(paths)}
        for path in _in_order([path for path in states if states[path] != self._seen.get(path)]):
            self._importer.read.clear()
            _import(self._importer, path)
            # A file that is new here has no state yet, so it is read once more.
            self._seen[path] = dict.fromkeys(self._importer.read, (-1, -1)) | states[path]


def _in_order(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: path.is_file() and is_partial(path))


def _import(importer: Importer, path: Path) -> None:
    skipped = importer.counts.skipped_files
    skipped.pop(str(path), None)
    try:
        if str(path) == STDIN:
            importer.pipe(sys.stdin.buffer)
        elif path.is_fifo():
            with path.open("rb") as pipe:
                importer.pipe(pipe, str(path))
        else:
            importer.file(path)
    except Unreadable as error:
        skipped[str(path)] = error.message


def _states(paths: Iterable[Path]) -> _States:
    states = {}
    for path in paths:
        with suppress(OSError):
            stat = path.stat()
            states[path] = stat.st_size, stat.st_mtime_ns
    return states

"""Imports many sources, once or for as long as they grow: files, folders and pipes."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from korg.agents.registry import agents_with
from korg.agents.transcripts.files import Unreadable, lines_of, opened
from korg.capture.importing.importer import STDIN, Importer, sniff

_States = dict[Path, tuple[int, int]]


def import_paths(importer: Importer, paths: Iterable[Path]) -> None:
    for path in _in_order(_expand(paths)):
        _import(importer, path)


class Follower:
    """Reads again whatever changed since it last looked."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer
        # By source: its size and time, and those of its sub-agents' files, before it was read.
        self._seen: dict[Path, _States] = {}

    def look(self, paths: Iterable[Path]) -> None:
        states = {path: _states(self._seen.get(path) or [path]) for path in _expand(paths)}
        for path in _in_order([path for path in states if states[path] != self._seen.get(path)]):
            self._importer.read.clear()
            _import(self._importer, path)
            # A file that is new here has no state yet, so it is read once more.
            self._seen[path] = dict.fromkeys(self._importer.read, (-1, -1)) | states[path]


def past_sessions(root: Path) -> list[Path]:
    """Every agent's transcripts of the sessions that began in the project."""
    return [path for agent in agents_with("transcripts") for path in agent.transcripts.find(root)]


def _expand(paths: Iterable[Path]) -> list[Path]:
    """Replaces each folder by the files in it, its own before those of its subfolders."""
    return [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]


def _is_partial(path: Path) -> bool:
    """Whether the file shows less than a transcript. It is read last, so that a transcript wins."""
    with suppress(Unreadable), opened(path) as file:
        form, _ = sniff(lines_of(file))
        return form is not None and form.partial
    return False


def _files_in(folder: Path) -> Iterator[Path]:
    skipped = tuple(
        end for agent in agents_with("transcripts") for end in agent.transcripts.side_files
    )
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git"})
        paths = (Path(parent, name) for name in sorted(names) if not name.endswith(skipped))
        yield from filter(Path.is_file, paths)


def _in_order(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: path.is_file() and _is_partial(path))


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

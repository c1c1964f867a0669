"""Finds secret values, and the lines of `[snapshot] include` files, in what is about to leave."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, iterdecode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path

from korg.errors import Refusal
from korg.history.events import AgentToolCall, StepStarted, body_of
from korg.history.project import Project
from korg.history.read import PrivateFiles, snapshot_of
from korg.history.record import project_folder, settings_of
from korg.history.storage import FileVersions, References
from korg.ledger.canonical import canonical
from korg.ledger.events import Event
from korg.ledger.redaction import redact
from korg.ledger.secret_files import FileKind, as_utf8, is_template, kind_of, values_in
from korg.ledger.secret_values import json_spellings
from korg.ledger.substrings import bytes_finder
from korg.ledger.values import encode
from korg.spelling import real_path
from korg.text import one_line
from korg.workspace.content import PART, TELLING_BYTES, Content, is_binary, windows
from korg.workspace.ignore import Include
from korg.workspace.objects import EMPTY_FILE, EMPTY_TREE, FOLDER, LINK, BadObject, file_id
from korg.workspace.trees import Snapshot, private_files, read_meta, whole_lines

MOST_PATTERNS = 1_000_000

_SHORTEST_LINE = 8
# A longer line is known by its pieces, so that one that was cut off is still found.
_PIECE = 48
# Far more than the longest line or value that is looked for.
_OVERLAP = 128 << 10
_LARGEST_SETTINGS = 128 << 10
_TEXT_IN_BINARY = re.compile(rb"[ -~]{12,}")
_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))
_IN_LINE = bytes(range(256)).translate(None, b"\r\n")
_WORD = re.compile(rb"[\w./-]+")


class Privacy:
    """Searches data for what any version of a private file holds, in the store or the folder.

    Of `.env` and credential files that is the values which the ledger redacts, and of other
    included files every line. An included file is private even if git does not ignore it.
    """

    def __init__(self, project: Project) -> None:
        self._project, self._store = project, project.store
        settings = settings_of(project).snapshot
        with project.lock.held():
            present = project_folder(project, settings).snapshot()
        snapshots = [
            snapshot
            for event in project.ledger.find()
            for snapshot in References(event, project.ledger).snapshots.values()
        ]
        self.ignored = PrivateFiles(project)
        include_lists = set()
        for snapshot in {each.meta: each for each in (*snapshots, present)}.values():
            # gc may have dropped it.
            with suppress(BadObject):
                include_lists.add(read_meta(self._store, snapshot).include)
        self._includes = list(map(Include, include_lists))
        self._is_whole = cache(self._holds_private_files)
        paths = FileVersions(project).paths
        # What a private symlink shows is private, and no snapshot need hold it.
        self._targets: set[str] = set()
        self._linked: dict[str, Content] = {}
        for tree in (present.tree, private_files(self._store, present)):
            for path, entry in self._store.walk(tree):
                if entry.mode != FOLDER:
                    paths[entry.oid].add(path)
                if entry.mode == LINK and self._takes(path):
                    # The link's own text is a path, which `ls -l` prints.
                    self._linked[entry.oid] = Content.of(b"")
                    if oid := self._follow(project.root / path, settings.max_file_mb):
                        paths[oid].add(path)
        self.takes = cache(lambda path: path in self._targets or self._takes(path))
        named = {oid: sorted(filter(self.takes, held)) for oid, held in paths.items()}
        # The paths that each version had.
        self.versions = {oid: held for oid, held in named.items() if held and oid != EMPTY_FILE}
        linked = self._linked
        stored = [(oid, held[0]) for oid, held in self.versions.items() if oid not in linked]
        self._secrets = project.secrets.values(more=stored)
        for oid, path in project.secrets.versions.items():
            if not path.startswith("../"):
                self.versions.setdefault(oid, [path])
        self._lost: set[str] = set()
        lines = self._private_lines(snapshots)
        spelled = {s.encode(): path for line, path in lines.items() for s in json_spellings(line)}
        self._sources = list(spelled.values())
        self._find = bytes_finder(list(spelled), overlapping=False)

    def found_in(self, content: Content, *, names: bool = False) -> str | None:
        """The path of a private file of which `content`, which may be file `names`, holds text."""
        secrets = self._secrets.unmistakable if names else self._secrets
        mark = None
        for data in windows(content.parts(), _OVERLAP):
            if mark is None:
                mark = data[:2] if data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else b""
            # As it is too: other bytes may follow the mark. A window may start mid-character.
            wide = [as_utf8(mark + data), as_utf8(mark + data[1:])] if mark else []
            for text in (data, *wide):
                if source := self._line_in(text) or secrets.source_in(text):
                    return source
        return None

    def quoted_by(self, event: Event) -> str | None:
        """The path of a private file whose text the event holds, and would not if it were new."""
        fields = [event.body, event.metadata["tags"]]
        data = canonical(fields)
        if source := self._secrets.source_in(data):
            fields[0] = {name: value for name, value in event.body.items() if name != "changes"}
            if redact(fields, "", set(), self._secrets) != redact(fields, "", set()):
                return source
        return self._line_in(data)

    def _line_in(self, data: bytes) -> str | None:
        found = self._find(data)
        return self._sources[found[0]] if found else None

    def lost_file_named_by(self, event: Event) -> str | None:
        """A private file that the call names, if the version that it may quote is gone."""
        # Read as both, so that an event of any type counts. Blobs are searched apart.
        body = body_of(event)
        given = encode(body.read_as(StepStarted).args or body.read_as(AgentToolCall).args)
        if not given:
            return None
        words = (os.fsdecode(word).lstrip("/") for word in _WORD.findall(canonical(given)))
        redacted = event.seq > self._project.secrets.since
        real = (
            word
            for word in words
            if word and not is_template(word) and not (redacted and _has_values(word))
        )
        named = next(filter(self.takes, real), None)
        if named is None:
            return None
        ledger = self._project.ledger
        around = (
            ledger.last(snapshot_of=event.branch or ledger.id, through=seq)
            for seq in (event.seq, event.started or event.seq)
        )
        snapshots = map(snapshot_of, filter(None, around))
        return None if all(map(self._is_whole, snapshots)) else named

    def _follow(self, link: Path, most_mb: float) -> str | None:
        """The id of a private symlink's target, whose other versions then count as private too."""
        target = real_path(link)
        with suppress(OSError):
            if target.is_file() and (size := target.stat().st_size) <= most_mb * (1 << 20):
                self._targets.add(os.path.relpath(target, self._project.root))
                content = Content(size, partial(_parts_of, target))
                self._linked[oid := file_id(content)] = content
                return oid
        return None

    def _holds_private_files(self, snapshot: Snapshot) -> bool:
        """Whether its private files can be read. If git ignored none, they are in its tree."""
        try:
            private = private_files(self._store, snapshot)
            tree = snapshot.tree if private == EMPTY_TREE else private
            walked = [entry.oid for _, entry in self._store.walk(tree)]
        except BadObject:
            return False
        return self._lost.isdisjoint(walked)

    def _takes(self, path: str) -> bool:
        return any(include.takes(os.fsencode(path)) for include in self._includes)

    def _private_lines(self, snapshots: list[Snapshot]) -> dict[str, str]:
        """Each line to look for, with its file. Templates and the first files show some public."""
        lines: dict[str, str] = {}
        templates = []
        for oid, paths in self.versions.items():
            try:
                if not (content := self._linked.get(oid)):
                    self._store.check(oid)
                    content = self._store.content(oid)
            except BadObject:
                self._lost.add(oid)
                continue
            if any(map(is_template, paths)):
                templates.append(windows(content.parts(), _OVERLAP))
            elif self.takes(paths[0]) and not any(map(_has_values, paths)):
                for line in _lines_in(content):
                    lines[line] = paths[0]
                    if len(lines) > MOST_PATTERNS:
                        raise Refusal(
                            f"With {one_line(paths[0])}, the private files have more than "
                            f"{MOST_PATTERNS:,} lines, too many to look for.",
                            "Take it out of [snapshot] include, and `korg forget` its versions.",
                        )
        public = chain(chain.from_iterable(templates), self._first_files(snapshots))
        return _absent_from(public, lines)

    def _first_files(self, snapshots: list[Snapshot]) -> Iterator[bytes]:
        """The public files of the first snapshot only: a later one may hold what a step copied."""
        kept = snapshots and self._store.reader().has(snapshots[0].tree)
        for _, entry in self._store.walk(snapshots[0].tree) if kept else ():
            if entry.mode != FOLDER and entry.oid not in self.versions:
                with suppress(BadObject):
                    yield from windows(self._store.content(entry.oid).parts(), _OVERLAP)


def _has_values(path: str) -> bool:
    return kind_of(path) >= FileKind.CREDENTIALS


def _parts_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, PART), b"")


def _take_start(parts: Iterator[bytes]) -> bytes:
    """Takes the first parts: all there are, or more bytes than a file of settings has."""
    start = b""
    for part in parts:
        if len(start := start + part) > _LARGEST_SETTINGS + TELLING_BYTES:
            break
    return start


def _lines_in(content: Content) -> Iterator[str]:
    start = _take_start(rest := iter(content.parts()))
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        rest = map(str.encode, iterdecode(chain([start], rest), "utf-16", "replace"))
        start = _take_start(rest)
    start = start.removeprefix(BOM_UTF8)
    if len(start) <= _LARGEST_SETTINGS:
        yield from values_in(start, FileKind.CREDENTIALS)
    binary = is_binary(start)
    texts = whole_lines(chain([start], rest), in_line=_PRINTABLE if binary else _IN_LINE)
    lines = chain.from_iterable(map(_TEXT_IN_BINARY.findall if binary else bytes.splitlines, texts))
    for line in (each.strip().decode(errors="ignore") for each in lines):
        for at in {*range(0, len(line) - _PIECE, _PIECE), max(len(line) - _PIECE, 0)}:
            piece = line[at : at + _PIECE]
            # A rule of dashes in a comment is in every tool's output.
            if len(piece) >= _SHORTEST_LINE and len(set(piece)) > 3:
                yield piece


def _absent_from(texts: Iterable[bytes], patterns: dict[str, str]) -> dict[str, str]:
    listed, left = list(patterns), dict(patterns)
    find = bytes_finder([pattern.encode() for pattern in listed], overlapping=True)
    for data in texts if patterns else ():
        for index in find(data):
            left.pop(listed[index], None)
    return left

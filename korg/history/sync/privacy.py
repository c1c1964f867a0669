"""Finds the contents of `[snapshot] include` files in what is about to leave the machine."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from korg.errors import Refusal
from korg.history.events import AgentToolCall, StepStarted, body_of
from korg.history.project import Project
from korg.history.read import snapshot_of
from korg.history.record import project_folder, settings_of
from korg.history.storage import FileVersions, References
from korg.history.sync.private_patterns import Rank, as_utf8, patterns_in, spellings
from korg.ledger.canonical import canonical
from korg.ledger.events import Event
from korg.ledger.values import encode
from korg.text import one_line
from korg.workspace.ignore import Include
from korg.workspace.objects import EMPTY_FILE, EMPTY_TREE, FOLDER, LINK, BadObject, object_id
from korg.workspace.trees import Snapshot, private_files, read_meta

MOST_PATTERNS = 1_000_000

_TEMPLATES = (".example", ".sample", ".template", ".dist")
_WORD = re.compile(rb"[\w./-]+")


class Privacy:
    """Searches data for text of any version of a private file in the store or the folder.

    A file counts by its path alone: a `.env` that git does not ignore is private here too.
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
        self._linked: dict[str, bytes] = {}
        for tree in (present.tree, private_files(self._store, present)):
            for path, entry in self._store.walk(tree):
                if entry.mode != FOLDER:
                    paths[entry.oid].add(path)
                if entry.mode == LINK and self._takes(path):
                    # The link's own text is a path, which `ls -l` prints.
                    self._linked[entry.oid] = b""
                    if content := self._follow(project.root / path, settings.max_file_mb):
                        self._linked[oid := object_id("blob", content)] = content
                        paths[oid].add(path)
        self.takes = cache(lambda path: path in self._targets or self._takes(path))
        named = {oid: sorted(filter(self.takes, held)) for oid, held in paths.items()}
        # The paths that each version had.
        self.versions = {oid: held for oid, held in named.items() if held and oid != EMPTY_FILE}
        self._lost: set[str] = set()
        sources = self._search_patterns(snapshots)
        spelled = {each: path for pattern, path in sources.items() for each in spellings(pattern)}
        self._sources, self._finder = list(spelled.values()), _finder(spelled)

    def found_in(self, data: bytes) -> str | None:
        """The path of a private file of which `data` holds some text."""
        # As it is too: other bytes may follow a byte order mark.
        search = self._finder.find_matches_as_indexes
        found = search(data) or (search(text) if (text := as_utf8(data)) is not data else [])
        return self._sources[found[0][0]] if found else None

    def lost_file_named_by(self, event: Event) -> str | None:
        """A private file that the call names, if the version that it may quote is gone."""
        # Read as both, so that an event of any type counts. Blobs are searched apart.
        body = body_of(event)
        given = encode(body.read_as(StepStarted).args or body.read_as(AgentToolCall).args)
        if not given:
            return None
        words = (os.fsdecode(word).lstrip("/") for word in _WORD.findall(canonical(given)))
        real = (word for word in words if word and not word.endswith(_TEMPLATES))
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

    def _follow(self, link: Path, most_mb: float) -> bytes:
        """Reads a private symlink's target, whose other versions then count as private too."""
        target = Path(os.path.realpath(link))
        with suppress(OSError):
            if target.is_file() and target.stat().st_size <= most_mb * (1 << 20):
                self._targets.add(os.path.relpath(target, self._project.root))
                return target.read_bytes()
        return b""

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

    def _search_patterns(self, snapshots: list[Snapshot]) -> dict[bytes, str]:
        """Each text to look for, with its file. Templates and the first files show some public."""
        ranked: dict[Rank, dict[bytes, str]] = {rank: {} for rank in Rank}
        templates = []
        for oid, paths in self.versions.items():
            try:
                content = self._linked[oid] if oid in self._linked else self._store.read_blob(oid)
            except BadObject:
                self._lost.add(oid)
                continue
            if any(path.endswith(_TEMPLATES) for path in paths):
                templates.append(content)
            real = [path for path in paths if not path.endswith(_TEMPLATES)]
            for pattern, rank in patterns_in(content) if real else ():
                ranked[rank][pattern] = real[0]
                if sum(map(len, ranked.values())) > MOST_PATTERNS:
                    raise Refusal(
                        f"With {one_line(real[0])}, the private files have more than "
                        f"{MOST_PATTERNS:,} lines and values, too many to look for.",
                        "Take it out of [snapshot] include, and `korg forget` its versions.",
                    )
        lines = _absent_from(self._first_files(snapshots), ranked[Rank.LINE])
        return _absent_from(templates, lines | ranked[Rank.VALUE]) | ranked[Rank.SECRET]

    def _first_files(self, snapshots: list[Snapshot]) -> Iterator[bytes]:
        """The public files of the first snapshot only: a later one may hold what a step copied."""
        kept = snapshots and self._store.reader().has(snapshots[0].tree)
        for _, entry in self._store.walk(snapshots[0].tree) if kept else ():
            if entry.mode != FOLDER and entry.oid not in self.versions:
                with suppress(BadObject):
                    yield self._store.read_blob(entry.oid)


def _absent_from(texts: Iterable[bytes], patterns: dict[bytes, str]) -> dict[bytes, str]:
    listed, finder, left = list(patterns), _finder(patterns), dict(patterns)
    for data in texts if patterns else ():
        for index, _, _ in finder.find_matches_as_indexes(data, overlapping=True):
            left.pop(listed[index], None)
    return left


def _finder(patterns: Iterable[bytes]) -> BytesAhoCorasick:
    return BytesAhoCorasick(list(patterns), matchkind=MatchKind.Standard)

"""Writes objects durably, a batch at a time, and lists their ids in the file `recent`.

gc spares those ids, as no event may name them yet. The list is not synced: it only matters to
running processes, and none outlives a power cut.
"""

import fcntl
import os
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from korg.durable import Each, replace_file, sync_paths, syncing
from korg.errors import KorgError
from korg.workspace.content import MOST_IN_MEMORY, Content
from korg.workspace.objects.database import BadObject, Reader, map_little
from korg.workspace.objects.formats import Kind, PackWriter, encode_loose, file_id, object_id
from korg.workspace.objects.pieces import LARGEST_UNCUT, MARK, cut

# A loose object costs two syncs, and a pack slows every later read a little.
_MOST_LOOSE = 24
_MOST_HELD_BYTES = 8 << 20
# Its rows in a pack and an index.
_BYTES_PER_PIECE = 64
_BUFFER = 1 << 16

_RECENT_LINE = re.compile(rb"^(\d+)((?: [0-9a-f]{40})+)", re.MULTILINE)
_CLOCK_OFFSET = time.time_ns() - time.monotonic_ns()


class ObjectBatch:
    """Objects that become durable together, when the `writing` block ends."""

    def __init__(self, store: Path, cleanup: ExitStack, each: Each) -> None:
        self._each = each
        self._objects = store / "objects"
        self._staging = store / "staging"
        self._cleanup = cleanup
        self._reader = Reader(self._objects)
        self.added: set[str] = set()
        self._reused: set[str] = set()
        self._held: dict[str, tuple[Kind, bytes]] = {}
        self._held_bytes = 0
        # These stay out of `recent`, as gc spares them with their file.
        self._pieces: set[str] = set()
        self._outlines: dict[Path, bytes] = {}
        self._pack: PackWriter | None = None
        self._unsynced: set[Path] = set()

    def add(self, kind: Kind, data: bytes, stored: str | None = None) -> str:
        """Adds an object and returns its id. It is skipped if that is the durable id `stored`."""
        oid = object_id(kind, data)
        if oid != stored and oid not in self.added:
            self.added.add(oid)
            if not self._into_empty_store and self._reader.has_uncut(oid):
                self._confirm(oid, kind, data)
            else:
                self._hold(oid, kind, data)
        return oid

    def add_file(self, content: Content, stored: str | None = None) -> str:
        """As `add`, but a large file is cut. An OSError comes from `content`, not the store."""
        if content.size <= LARGEST_UNCUT and not (data := content.whole()).startswith(MARK):
            return self._add_blob(data, stored)
        if stored and self._size(stored) == content.size and file_id(content) == stored:
            return stored
        map_little()
        # Each piece that the store has is read back, so that no new version inherits damage.
        oid, outline = cut(content, self._add_piece)
        self.added.add(oid)
        self._outlines[Path(self._reader.outline_path(oid))] = outline
        return oid

    def add_for_git(self, oid: str, content: Content) -> None:
        """Adds the file `oid` as one blob, however large, to a repository that git will read."""
        if content.size <= MOST_IN_MEMORY:
            self.add("blob", content.whole())
            return
        with suppress(BadObject):
            if file_id(self._reader.open(oid)[1]) == oid:
                return
        self._write({Path(self._reader.loose_path(oid)): encode_loose("blob", content)})

    def _add_blob(self, data: bytes, stored: str | None = None) -> str:
        try:
            return self.add("blob", data, stored)
        except OSError as error:
            raise unwritable(self._objects.parent, error) from error

    def _add_piece(self, data: bytes) -> str:
        self._pieces.add(oid := self._add_blob(data))
        return oid

    def _size(self, oid: str) -> int | None:
        with suppress(BadObject):
            groups = self._reader.groups(oid)
            return sum(size for _, size in groups) or self._reader.open(oid)[1].size
        return None

    def reuse(self, *oids: str) -> None:
        """Hand out ids of an earlier batch again, so that gc spares them."""
        self._reused.update(oids)

    @cached_property
    def _into_empty_store(self) -> bool:
        """Whether look-ups can be skipped. If another writer adds an object, it is held twice."""
        with os.scandir(self._objects) as entries:
            only_packs = all(entry.name == "pack" for entry in entries)
        return only_packs and not any(self._objects.glob("pack/*"))

    def _confirm(self, oid: str, kind: Kind, data: bytes) -> None:
        try:
            self._reader.load(oid)
        except BadObject:
            self._write_loose({oid: (kind, data)})
        # Whoever wrote it may not have synced its folder yet.
        loose = os.path.exists(self._reader.loose_path(oid))
        self._unsynced.add(self._objects / (oid[:2] if loose else "pack"))

    def _hold(self, oid: str, kind: Kind, data: bytes) -> None:
        if self._pack:
            self._pack.add(oid, kind, data)
            return
        self._held[oid] = kind, data
        self._held_bytes += len(data)
        if len(self._held) <= _MOST_LOOSE and self._held_bytes <= _MOST_HELD_BYTES:
            return
        self._pack = PackWriter(self._cleanup.enter_context(self._staged()))
        for held, content in self._held.items():
            self._pack.add(held, *content)
        self._held.clear()

    def finish(self) -> None:
        self.flush()
        if self.added or self._reused:
            _note_recent(self._objects.parent, (self.added - self._pieces) | self._reused)

    def flush(self) -> None:
        """Makes what was added so far durable, so that a long batch is not lost whole."""
        self._write_loose(self._held)
        if self._pack:
            name, index = self._pack.finish()
            # The index goes first: alone it is harmless, and safe to sweep.
            self._write({self._objects / "pack" / f"{name}.idx": [index]})
            self._publish({self._objects / "pack" / f"{name}.pack": self._pack.file})
            self._pack.file.close()
        self._sync_folders()
        # An outline is published only once all that it names is durable.
        outlines = list(self._outlines.items())
        for at in range(0, len(outlines), _MOST_LOOSE):
            self._write({path: [outline] for path, outline in outlines[at : at + _MOST_LOOSE]})
        self._sync_folders()
        self._held, self._held_bytes, self._pack, self._outlines = {}, 0, None, {}

    def _sync_folders(self) -> None:
        if self._unsynced:
            sync_paths((*self._unsynced, self._objects), self._each)
            self._unsynced.clear()

    def _write_loose(self, objects: dict[str, tuple[Kind, bytes]]) -> None:
        encoded = {
            Path(self._reader.loose_path(oid)): encode_loose(kind, Content.of(data))
            for oid, (kind, data) in objects.items()
        }
        self._write(encoded)

    def _write(self, contents: Mapping[Path, Iterable[bytes]]) -> None:
        with ExitStack() as staged:
            files = {path: staged.enter_context(self._staged()) for path in contents}
            for path, file in files.items():
                file.writelines(contents[path])
            self._publish(files)

    @contextmanager
    def _staged(self) -> Iterator[BinaryIO]:
        temp = self._staging / os.urandom(8).hex()
        try:
            with open(temp, "x+b", _BUFFER, opener=partial(os.open, mode=0o600)) as file:
                yield file
        finally:
            temp.unlink(missing_ok=True)

    def _publish(self, files: dict[Path, BinaryIO]) -> None:
        for file in files.values():
            file.flush()
        with syncing() as sync:
            list(self._each(sync, [file.fileno() for file in files.values()]))
        for path, file in files.items():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            os.replace(file.name, path)
            self._unsynced.add(path.parent)


def cost_of(content: Content, stored: Reader, counted: set[str]) -> int:
    """About the bytes that a file would add to a store. `counted` gains its objects."""
    total = 0

    def count(data: bytes) -> str:
        nonlocal total
        if (oid := object_id("blob", data)) not in counted and not stored.has(oid):
            total += len(zlib.compress(data, 1)) + (
                _BYTES_PER_PIECE if data.startswith(MARK) else 0
            )
        counted.add(oid)
        return oid

    if content.size <= LARGEST_UNCUT:
        count(content.whole())
        return total
    return len(cut(content, count)[1]) + total


@contextmanager
def writing(store: Path, each: Each = map) -> Iterator[ObjectBatch]:
    try:
        with ExitStack() as cleanup:
            staging = cleanup.enter_context(_staging(store))
            # Writers share this lock, so whoever gets it alone sees only what crashes left.
            with suppress(BlockingIOError):
                fcntl.flock(staging, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if any((store / "staging").iterdir()):
                    _sweep(store)
            fcntl.flock(staging, fcntl.LOCK_SH)
            batch = ObjectBatch(store, cleanup, each)
            yield batch
            batch.finish()
    except OSError as error:
        raise unwritable(store, error) from error


@contextmanager
def no_writers(store: Path) -> Iterator[None]:
    """Wait for the open batches, and keep new ones waiting. Not inside a batch, nor nested."""
    with _staging(store) as staging:
        fcntl.flock(staging, fcntl.LOCK_EX)
        _sweep(store)
        yield


@contextmanager
def _staging(store: Path) -> Iterator[int]:
    (store / "staging").mkdir(mode=0o700, exist_ok=True)
    staging = os.open(store / "staging", os.O_RDONLY)
    try:
        yield staging
    finally:
        # Closing is not enough while a forked child has a copy of the descriptor.
        fcntl.flock(staging, fcntl.LOCK_UN)
        os.close(staging)


def unwritable(store: Path, error: OSError) -> KorgError:
    return KorgError(
        f"Cannot write to the snapshot store {store}: {error.strerror or error}.",
        "Check its permissions and the free space on its disk.",
    )


def _sweep(store: Path) -> None:
    for index in (store / "objects/pack").glob("*.idx"):
        if not index.with_suffix(".pack").exists():
            index.unlink()
    for leftover in list((store / "staging").iterdir()):
        leftover.unlink()


def _note_recent(store: Path, oids: Iterable[str]) -> None:
    """Appends one line in one write. It starts a line, as a crash may have torn the last."""
    # If the clock is set back, a line must still not seem older than the session that wrote it.
    now = max(time.time_ns(), _CLOCK_OFFSET + time.monotonic_ns())
    line = f"\n{now} {' '.join(oids)}".encode()
    with open(os.open(store / "recent", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as f:
        f.write(line)


def recent_ids(store: Path, since_ns: int) -> set[str]:
    return {oid for line in _recent_lines(store, since_ns) for oid in line[2].decode().split()}


def trim_recent(store: Path, since_ns: int) -> None:
    """Removes the ids noted before that time. Call it while no writer runs."""
    if lines := _recent_lines(store, since_ns):
        replace_file(store / "recent", b"\n".join(line[0] for line in lines))
    else:
        (store / "recent").unlink(missing_ok=True)


def _recent_lines(store: Path, since_ns: int) -> list[re.Match[bytes]]:
    try:
        text = (store / "recent").read_bytes()
    except FileNotFoundError:
        return []
    return [line for line in _RECENT_LINE.finditer(text) if int(line[1]) >= since_ns]

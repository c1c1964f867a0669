"""Sends trees between two stores that share no disk, as packs of the objects that the other lacks.

A pack is one zlib stream of objects, each a header and its bytes. It travels in parts, and the
receiver asks for one at a time. So neither end, nor the scheduler, holds a large file in memory.
"""

import os
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from korg.workspace.content import PART, Content
from korg.workspace.objects import (
    EMPTY_TREE,
    FOLDER,
    LINK,
    Kind,
    Store,
    TreeEntry,
    decode_tree,
    encode_tree,
    file_id,
    object_id,
)

MAX_PATHS = 1_000_000
# Each part costs a round trip.
PART_BYTES = 4 << 20
_MAX_NAME, _MAX_PATH = 255, 4095
# Whether the object is a tree, and its size.
_HEADER = struct.Struct(">?Q")

Objects = dict[str, tuple[Kind, Content]]


class TreePack(NamedTuple):
    tree: str
    # The pack's first part, which is empty if the other end lacks nothing.
    pack: bytes


class BadPack(Exception):
    """A pack was refused, and the message says why."""


class TreeExchange:
    """One end of an exchange. `shared` holds the objects that both ends have."""

    def __init__(self, store: Store, shared: Mapping[str, Kind] | None = None) -> None:
        self._store = store
        self.shared: dict[str, Kind] = {EMPTY_TREE: "tree", **(shared or {})}
        self._parts: Iterator[bytes] = iter(())

    def pack(self, tree: str) -> TreePack:
        """Begin a pack. `next_part` gives the rest of it."""
        new = self.share(tree)
        self._parts = _parts_of(self._store, new) if new else iter(())
        return TreePack(tree, self.next_part())

    def next_part(self) -> bytes:
        """More of the latest pack, or nothing after its end."""
        return next(self._parts, b"")

    def unpack(self, packed: TreePack, next_part: Callable[[], bytes]) -> None:
        """Store the objects of the tree, and no others. If any is unsound, nothing is stored."""
        # The files are on disk three times: here, in the store and in a worktree.
        room = shutil.disk_usage(self._store.path).free // 3
        # Not in the system's temporary folder, which may be memory.
        with TemporaryFile(dir=self._store.path) as file:
            if packed.pack:
                _inflate(chain([packed.pack], iter(next_part, b"")), file, room)
            needed = self._checked(packed.tree, _objects_in(file), room)
            with self._store.batch() as batch:
                for oid, (kind, content) in needed.items():
                    if kind == "blob":
                        batch.add_file(content)
                    else:
                        batch.add(kind, content.whole())
                    self.shared[oid] = kind

    def share(self, tree: str) -> dict[str, Kind]:
        """Note that both ends have `tree`, and return those of its objects that are new."""
        new: dict[str, Kind] = {}
        pending = [TreeEntry(FOLDER, tree)]
        while pending:
            mode, oid = pending.pop()
            if oid not in self.shared:
                self.shared[oid] = new[oid] = "tree" if mode == FOLDER else "blob"
                if mode == FOLDER:
                    pending += self._store.read_tree(oid).values()
        return new

    def _checked(self, tree: str, objects: Objects, room: int) -> Objects:
        """The objects to store. An id that was never sent is refused: it may be a private file."""
        needed: Objects = {}
        pending, paths, size = [("", TreeEntry(FOLDER, tree))], 0, 0
        while pending:
            path, (mode, oid) = pending.pop()
            kind: Kind = "tree" if mode == FOLDER else "blob"
            if oid in objects and objects[oid][0] == kind:
                needed[oid] = objects[oid]
                size += objects[oid][1].size
            elif self.shared.get(oid) != kind:
                raise BadPack(f"it lacks the {kind} of {path or '.'!r}")
            if mode == LINK:
                target = needed[oid][1] if oid in needed else self._store.content(oid)
                if not 0 < target.size <= _MAX_PATH or b"\0" in target.whole():
                    raise BadPack(f"the link {path!r} has no valid target")
            elif mode == FOLDER:
                entries = _entries(needed[oid][1]) if oid in needed else self._store.read_tree(oid)
                pending += ((os.path.join(path, name), entry) for name, entry in entries.items())
                paths += len(entries)
            if paths > MAX_PATHS or size > room or len(os.fsencode(path)) > _MAX_PATH:
                raise BadPack("its tree is too large or too deep")
        return needed


def _entries(content: Content) -> Mapping[str, TreeEntry]:
    try:
        entries = decode_tree(data := content.whole())
    except ValueError as error:
        raise BadPack(f"a tree is not safe, as {error}") from None
    for name in entries:
        # Where the disk ignores case, `.GIT` is `.git`.
        if name.casefold() == ".git" or len(os.fsencode(name)) > _MAX_NAME:
            raise BadPack(f"a tree is not safe, as it has an entry named {name[:40]!r}")
    if encode_tree(entries) != data:
        raise BadPack("a tree is not in git's order")
    return entries


def _parts_of(store: Store, objects: Mapping[str, Kind]) -> Iterator[bytes]:
    stream, part = zlib.compressobj(1), bytearray()
    for oid, kind in objects.items():
        content = store.content(oid, kind)
        for data in chain([_HEADER.pack(kind == "tree", content.size)], content.parts()):
            part += stream.compress(data)
            if len(part) >= PART_BYTES:
                yield bytes(part)
                part.clear()
    yield bytes(part) + stream.flush()


def _inflate(parts: Iterator[bytes], file: IO[bytes], room: int) -> None:
    """Write a pack's objects to `file`. No part is asked for after the pack's end."""
    stream = zlib.decompressobj()
    try:
        for part in parts:
            while data := stream.decompress(part, PART):
                if (room := room - len(data)) < 0:
                    raise BadPack("the pack is too large for the free space on the disk")
                file.write(data)
                part = stream.unconsumed_tail
            if stream.eof:
                return
    except zlib.error:
        raise BadPack("the pack is damaged") from None
    raise BadPack("the pack is cut short")


def _objects_in(file: IO[bytes]) -> Objects:
    """The objects that were written to `file`. The ids are computed, and never the sender's."""

    def read(start: int, stop: int) -> Iterator[bytes]:
        for at in range(start, stop, PART):
            file.seek(at)
            yield file.read(min(PART, stop - at))

    objects: Objects = {}
    at, end = 0, file.tell()
    while at + _HEADER.size <= end:
        is_tree, size = _HEADER.unpack(b"".join(read(at, start := at + _HEADER.size)))
        if (at := start + size) > end:
            break
        # A tree is read whole. Its entries each have a mode, a name and an id.
        if len(objects) > MAX_PATHS or (is_tree and size > MAX_PATHS * (_MAX_NAME + 28)):
            raise BadPack("its tree is too large")
        content = Content(size, partial(read, start, at))
        if is_tree:
            objects[object_id("tree", content.whole())] = "tree", content
        else:
            objects[file_id(content)] = "blob", content
    if at != end:
        raise BadPack("the pack is damaged")
    return objects

"""Sends trees between two stores that share no disk, as git packs of what the other lacks."""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from korg.errors import KorgError
from korg.workspace.content import Content
from korg.workspace.objects import (
    EMPTY_TREE,
    FOLDER,
    LINK,
    PACK_TYPES,
    Kind,
    PackWriter,
    Store,
    TreeEntry,
    decode_tree,
    encode_tree,
    object_id,
)

MAX_BYTES = 1 << 30
MAX_PATHS = 1_000_000
_MAX_NAME, _MAX_PATH = 255, 4095
_KINDS = {PACK_TYPES[kind]: kind for kind in PACK_TYPES if kind != "commit"}
_CHUNK = 1 << 14

Objects = dict[str, tuple[Kind, bytes]]


class TreePack(NamedTuple):
    tree: str
    pack: bytes


class BadPack(Exception):
    """A pack was refused, and the message says why."""


class TreeExchange:
    """One end of an exchange. `shared` holds the objects that both ends have."""

    def __init__(self, store: Store, shared: Mapping[str, Kind] | None = None) -> None:
        self._store = store
        self.shared: dict[str, Kind] = {EMPTY_TREE: "tree", **(shared or {})}

    def pack(self, tree: str) -> TreePack:
        file, size = io.BytesIO(), 0
        writer = PackWriter(file)
        for oid, kind in self.share(tree).items():
            data = self._store.read(oid, kind)
            if (size := size + len(data)) > MAX_BYTES:
                raise KorgError(
                    f"More than {MAX_BYTES >> 20:,} MiB of files would have to travel.",
                    "Ignore the large ones in .gitignore, or run without --cluster.",
                )
            writer.add(oid, kind, data)
        if not writer.size():
            return TreePack(tree, b"")
        writer.finish()
        return TreePack(tree, file.getvalue())

    def unpack(self, packed: TreePack) -> None:
        """Store the objects of the tree, and no others. If any is unsound, nothing is stored."""
        objects = _read_pack(packed.pack) if packed.pack else {}
        needed = self._checked(packed.tree, objects)
        with self._store.batch() as batch:
            for oid, (kind, data) in needed.items():
                if kind == "blob":
                    batch.add_file(Content.of(data))
                else:
                    batch.add(kind, data)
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

    def _checked(self, tree: str, objects: Objects) -> Objects:
        """The objects to store. An id that was never sent is refused: it may be a private file."""
        needed: Objects = {}
        pending, paths, size = [("", TreeEntry(FOLDER, tree))], 0, 0
        while pending:
            path, (mode, oid) = pending.pop()
            kind: Kind = "tree" if mode == FOLDER else "blob"
            if oid in objects and objects[oid][0] == kind:
                needed[oid] = objects[oid]
                size += len(objects[oid][1])
            elif self.shared.get(oid) != kind:
                raise BadPack(f"it lacks the {kind} of {path or '.'!r}")
            if mode == LINK:
                target = needed[oid][1] if oid in needed else self._store.read_blob(oid)
                if not 0 < len(target) <= _MAX_PATH or b"\0" in target:
                    raise BadPack(f"the link {path!r} has no valid target")
            elif mode == FOLDER:
                entries = _entries(needed[oid][1]) if oid in needed else self._store.read_tree(oid)
                pending += ((os.path.join(path, name), entry) for name, entry in entries.items())
                paths += len(entries)
            if paths > MAX_PATHS or size > MAX_BYTES or len(os.fsencode(path)) > _MAX_PATH:
                raise BadPack("its tree is too large or too deep")
        return needed


def _entries(data: bytes) -> Mapping[str, TreeEntry]:
    try:
        entries = decode_tree(data)
    except ValueError as error:
        raise BadPack(f"a tree is not safe, as {error}") from None
    for name in entries:
        # Where the disk ignores case, `.GIT` is `.git`.
        if name.casefold() == ".git" or len(os.fsencode(name)) > _MAX_NAME:
            raise BadPack(f"a tree is not safe, as it has an entry named {name[:40]!r}")
    if encode_tree(entries) != data:
        raise BadPack("a tree is not in git's order")
    return entries


def _read_pack(pack: bytes) -> Objects:
    """Read a pack without deltas. The ids are computed, and never taken from the sender."""
    body = memoryview(pack)[:-20]
    if hashlib.sha1(body).digest() != pack[-20:] or pack[:8] != b"PACK\0\0\0\2":
        raise BadPack("the pack is damaged")
    objects: Objects = {}
    at, room = 12, MAX_BYTES
    try:
        for _ in range(struct.unpack_from(">I", body, 8)[0]):
            kind, size, shift = _KINDS[body[at] >> 4 & 7], body[at] & 15, 4
            while body[at] & 128 and shift < 64:
                at += 1
                size, shift = size | (body[at] & 127) << shift, shift + 7
            if (room := room - size) < 0:
                raise BadPack("the pack is too large")
            data, at = _inflate(body, at + 1, size)
            objects[object_id(kind, data)] = kind, data
    except (LookupError, struct.error, zlib.error):
        raise BadPack("the pack is damaged") from None
    return objects


def _inflate(body: memoryview, at: int, size: int) -> tuple[bytes, int]:
    """The data, and where it ends. It never makes more than the size that was declared."""
    stream, data = zlib.decompressobj(), bytearray()
    while not stream.eof and len(data) <= size and (chunk := body[at : at + _CHUNK]):
        data += stream.decompress(chunk, size + 1 - len(data))
        at += len(chunk)
    if not stream.eof or len(data) != size:
        raise BadPack("the pack is damaged")
    return bytes(data), at - len(stream.unused_data)

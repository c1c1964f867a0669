"""korg's own bare object store. It has no refs: the ledger says which objects matter."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import lru_cache, partial
from pathlib import Path

from korg.durable import Each, create_file, make_folder
from korg.errors import KorgError
from korg.workspace.content import MOST_IN_MEMORY, Content
from korg.workspace.disk import Stamp, stamp_at
from korg.workspace.objects.batch import ObjectBatch, cost_of, unwritable, writing
from korg.workspace.objects.budget import BYTES_PER_FILE, SnapshotBudget
from korg.workspace.objects.database import OUTLINES, BadObject, Reader, checked, is_withheld
from korg.workspace.objects.formats import (
    EMPTY_TREE,
    FOLDER,
    Kind,
    TreeEntry,
    decode_tree,
    encode_tree,
)
from korg.workspace.objects.pieces import LARGEST_UNCUT, MARK, Row, pieces_in
from korg.workspace.paths import parents, split

# A snapshot holds whatever the folder held, also names and .gitmodules files that git distrusts.
_CONFIG = b"""\
[core]
\trepositoryformatversion = 0
\tbare = true
[gc]
\tauto = 0
\tpruneExpire = never
[fsck]
\thasDotgit = ignore
\tgitmodulesBlob = ignore
\tgitmodulesName = ignore
\tgitmodulesPath = ignore
\tgitmodulesSymlink = ignore
\tgitmodulesUpdate = ignore
\tgitmodulesUrl = ignore
"""

_MOST_ASKED_SINGLY = 1000
_FOLDERS_KEPT = 256

Edits = Mapping[str, tuple[str, str] | None]
_decoded = lru_cache(maxsize=256)(decode_tree)


class Store:
    """Reads and writes objects, from any thread or process. Each id that it returns is durable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # A process that stays can afford threads for its syncs.
        self.syncing: Each = map
        self._reader = self.reader()

    @classmethod
    def create(cls, path: Path) -> "Store":
        """Make whatever is missing of a store at `path`."""
        files = {"config": _CONFIG, "HEAD": b"ref: refs/heads/main\n"}
        try:
            make_folder(path / "objects/pack")
            make_folder(path / "refs")
            for name, data in files.items():
                if not (path / name).exists():
                    create_file(path / name, data)
        except OSError as error:
            raise unwritable(path, error) from error
        return cls(path)

    def salt(self) -> bytes:
        """Random bytes that only this store knows."""
        if not (self.path / "salt").exists():
            create_file(self.path / "salt", os.urandom(32))
        return (self.path / "salt").read_bytes()

    def reader(self) -> Reader:
        return Reader(self.path / "objects")

    def release(self) -> None:
        """Close the packs. One that is held open stays on disk after gc or forget deletes it."""
        self._reader = self.reader()

    def inventory(self) -> set[str]:
        """The names of the files that hold objects. An object is lost only if one of them goes."""
        objects = self.path / "objects"
        names: set[str] = set()
        for folder in os.listdir(objects):
            if folder in ("pack", OUTLINES) or len(folder) == 2:
                # gc removes the folders that it empties.
                with suppress(FileNotFoundError):
                    names.update(folder + name for name in os.listdir(f"{objects}/{folder}"))
        return names

    def inventory_of(self, oids: Collection[str]) -> set[str]:
        """At least the part of the inventory that can hold `oids`."""
        if len(oids) > _MOST_ASKED_SINGLY:
            return self.inventory()
        packs = {"pack" + name for name in os.listdir(self.path / "objects/pack")}
        packs |= {OUTLINES + oid for oid in oids if os.path.exists(self._reader.outline_path(oid))}
        return packs.union(oid for oid in oids if os.path.exists(self._reader.loose_path(oid)))

    def era(self) -> tuple[bytes, Stamp | None]:
        """A value that changes when an object is removed. Ask inside a batch, when none can go."""
        return self.salt(), stamp_at(self.path / "packing")

    def read(self, oid: str, kind: Kind) -> bytes:
        return self.content(oid, kind).whole()

    def content(self, oid: str, kind: Kind = "blob") -> Content:
        found, content = self.open(oid)
        if found != kind:
            raise BadObject(oid, f"is not a {kind}")
        return content

    def load(self, oid: str) -> tuple[Kind, bytes]:
        kind, content = self.open(oid)
        return kind, content.whole()

    def check(self, oid: str) -> tuple[Kind, int]:
        """Reads all of an object, and returns its kind and size."""
        kind, content = self.open(oid)
        return kind, sum(map(len, content.parts()))

    def head(self, oid: str, length: int, *, check: bool = False) -> bytes:
        """The first `length` bytes of a file. With `check`, the rest must be whole too."""
        content, data = self.content(oid), bytearray()
        # A piece is checked on its own, and an uncut file only at its end.
        may_stop = not check and content.size > LARGEST_UNCUT and self._reader.groups(oid)
        for part in content.parts():
            data += part[: length - len(data)]
            if may_stop and len(data) == length:
                break
        return bytes(data)

    def is_large(self, *oids: str | None) -> bool:
        """Whether any of these files is too large to compare by lines."""
        return any(self.content(oid).size > MOST_IN_MEMORY for oid in oids if oid)

    def read_small(self, oid: str | None) -> bytes:
        """A file's bytes, or none if there is no file or it is too large to compare by lines."""
        content = self.content(oid) if oid else None
        return content.whole() if content and content.size <= MOST_IN_MEMORY else b""

    def open(self, oid: str) -> tuple[Kind, Content]:
        """An object, cut or not. Its parts may raise `BadObject` as late as at their end."""
        uncut = None
        with suppress(BadObject):
            uncut = self._reader.open(oid)
            if uncut[1].size <= LARGEST_UNCUT:
                return uncut
        # Before an uncut copy, as that is how a damaged one is mended.
        if not (groups := self._reader.groups(oid)):
            try:
                return uncut or self._open_uncut(oid)
            except BadObject:
                # gc may have cut it meanwhile.
                if not (groups := self._reader.groups(oid)):
                    raise
        size = sum(size for _, size in groups)
        return "blob", Content(size, partial(self._joined, oid, size))

    def pieces(self, oid: str) -> Iterator[Row]:
        """The pieces of a file in their order, or none if it is not cut."""
        for group in self._reader.groups(oid):
            yield from self.pieces_of_group(oid, *group)

    def pieces_of_group(self, oid: str, group: str, size: int) -> list[Row]:
        try:
            return pieces_in(self._piece_of(oid, group), size)
        except ValueError as error:
            raise BadObject(oid, f"is damaged ({error})") from error

    def read_piece(self, oid: str, piece: str) -> bytes:
        return self._piece_of(oid, piece)[len(MARK) :]

    def _joined(self, oid: str, size: int) -> Iterator[bytes]:
        return checked(oid, "blob", size, (self.read_piece(oid, p) for p, _ in self.pieces(oid)))

    def _piece_of(self, oid: str, piece: str) -> bytes:
        try:
            return self._open_uncut(piece)[1].whole()
        except BadObject as error:
            raise BadObject(oid, f"is damaged (its piece {piece} cannot be read)") from error

    def _open_uncut(self, oid: str) -> tuple[Kind, Content]:
        with suppress(BadObject):
            return self._reader.open(oid)
        # It may be in a newer pack, and gc may move it again while that is looked for.
        while True:
            packs = self._packs()
            self._reader = reader = self.reader()
            try:
                return reader.open(oid)
            except BadObject:
                if is_withheld(self.path, oid):
                    hint = "Only the machine that pushed this history has it."
                    raise BadObject(oid, "was withheld", hint) from None
                if self._packs() == packs:
                    raise

    def _packs(self) -> set[Path]:
        return set((self.path / "objects/pack").glob("*"))

    def read_blob(self, oid: str) -> bytes:
        return self.read(oid, "blob")

    def read_tree(self, oid: str) -> Mapping[str, TreeEntry]:
        try:
            return {} if oid == EMPTY_TREE else _decoded(self.read(oid, "tree"))
        except ValueError as error:
            raise BadObject(oid, f"is not a safe tree: {error}") from error

    def read_file(self, tree: str, path: str) -> bytes | None:
        entry = Tree(self, tree).file(path)
        return self.read_blob(entry.oid) if entry else None

    def walk(self, tree: str) -> Iterator[tuple[str, TreeEntry]]:
        """Every file and folder below `tree`, each folder before what it holds."""
        pending = [("", tree)]
        while pending:
            prefix, oid = pending.pop()
            for name, entry in self.read_tree(oid).items():
                yield prefix + name, entry
                if entry.mode == FOLDER:
                    pending.append((f"{prefix}{name}/", entry.oid))

    def paths(self, tree: str) -> list[str]:
        return sorted(path for path, entry in self.walk(tree) if entry.mode != FOLDER)

    def batch(self) -> AbstractContextManager[ObjectBatch]:
        return writing(self.path, self.syncing)

    def write_blob(self, data: bytes) -> str:
        with self.batch() as batch:
            return batch.add("blob", data)

    def edited(self, tree: str, entries: Edits) -> str:
        """`tree` with each path set to a (mode, id), or removed with all below it by None."""
        before = Tree(self, tree)
        removed = {path for path, entry in entries.items() if entry is None}
        edits: dict[str, dict[str, tuple[str, str] | None]] = defaultdict(dict, {"": {}})
        for path, entry in entries.items():
            if {"", ".", "..", ".git"} & set(path.split("/")) or "\0" in path:
                raise KorgError(f"A snapshot cannot hold the path {path!r}.")
            edits[split(path)[0]][split(path)[1]] = entry
        folders = {"", *(folder for path in entries for folder in parents(path))}
        with self.batch() as batch:
            for folder in sorted(folders, reverse=True):
                fresh = not removed.isdisjoint([folder, *parents(folder)])
                merged = {**({} if fresh else before.listing(folder)), **edits[folder]}
                kept = {name: entry for name, entry in merged.items() if entry}
                parent, name = split(folder)
                if folder and kept:
                    edits[parent][name] = FOLDER, batch.add("tree", encode_tree(kept))
                elif folder and before.listing(folder):
                    edits[parent].setdefault(name, None)
            return batch.add("tree", encode_tree(kept))


class Tree:
    """Looks up paths in one tree. It keeps only the folders that it used last, to bound memory."""

    def __init__(self, store: Store, oid: str) -> None:
        self.oid = oid
        self._read = lru_cache(_FOLDERS_KEPT)(store.read_tree)
        self._ids = {"": oid}
        self._read(oid)

    def listing(self, folder: str) -> Mapping[str, TreeEntry]:
        if folder not in self._ids:
            for path in (*parents(folder), folder):
                if path not in self._ids:
                    parent, name = split(path)
                    entry = self._read(self._ids[parent]).get(name)
                    self._ids[path] = entry.oid if entry and entry.mode == FOLDER else EMPTY_TREE
        return self._read(self._ids[folder])

    def file(self, path: str) -> TreeEntry | None:
        parent, name = split(path)
        entry = self.listing(parent).get(name)
        return entry if entry and entry.mode != FOLDER else None


def copy_objects(
    source: Store, target: Store, trees: Iterable[str], budget: SnapshotBudget | None = None
) -> None:
    """Give `target` the trees and all below them, durably. Hold both projects' locks."""
    pending, seen, held = list(set(trees)), set(), target.reader()
    counted: set[str] = set()
    with target.batch() as batch:
        while pending:
            tree = pending.pop()
            batch.add("tree", b"" if tree == EMPTY_TREE else source.read(tree, "tree"))
            for mode, oid in source.read_tree(tree).values():
                if oid in seen:
                    continue
                seen.add(oid)
                if mode == FOLDER:
                    pending.append(oid)
                elif not held.has_all_of(oid):
                    content = source.content(oid)
                    if budget:
                        budget.spend(BYTES_PER_FILE + cost_of(content, held, counted))
                    batch.add_file(content)


class JoinedStore(Store):
    """Writes to `own`, and reads from `other` what that lacks, so comparing copies nothing."""

    def __init__(self, own: Store, other: Store) -> None:
        super().__init__(own.path)
        self._other = other

    def open(self, oid: str) -> tuple[Kind, Content]:
        try:
            return super().open(oid)
        except BadObject:
            return self._other.open(oid)

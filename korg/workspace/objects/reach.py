"""Finds every object below some trees, and those that are missing or damaged."""

import re
from collections.abc import Collection, Container

from korg.workspace.objects.database import BadObject, is_withheld
from korg.workspace.objects.formats import EMPTY_TREE
from korg.workspace.objects.store import Store

_ENTRY = re.compile(rb"(\d+) ([^\0]*)\0(.{20})", re.DOTALL)


class Reach:
    """Collects the objects below the trees that it is given, and reads each tree once."""

    def __init__(self, store: Store, stored: Container[str] = ()) -> None:
        """`stored` are ids known to be there, which saves asking."""
        self._store, self._stored = store, stored
        self._reader = store.reader()
        # The path at which each object was first met, in that order. A tree's ends in a slash.
        self.paths: dict[str, bytes] = {}
        self._opened_groups: set[str] = set()
        self.missing: set[str] = set()
        self.damaged: dict[str, BadObject] = {}

    def refresh(self) -> None:
        """See the packs that were written since, and look again for what was missing."""
        self._reader = self._store.reader()
        for oid in list(filter(self._has, self.missing)):
            self.missing.remove(oid)
            self.add_if_stored(oid)

    def add_tree(self, tree: str, path: bytes) -> None:
        pending = [(tree, path)]
        while pending:
            oid, path = pending.pop()
            if oid in self.paths or not self._meet(oid, path):
                continue
            try:
                entries = _ENTRY.findall(self._store.read(oid, "tree"))
            except BadObject as error:
                self.damaged[oid] = error
                continue
            for mode, name, raw in entries:
                if (child := raw.hex()) in self.paths:
                    continue
                if mode == b"40000":
                    pending.append((child, path + name + b"/"))
                else:
                    self._meet(child, path + name)

    def add_if_stored(self, oid: str) -> None:
        """Adds an object of any kind. It is no fault if the store has none with that id."""
        if oid in self.paths or not self._has(oid):
            return
        try:
            kind, _ = self._store.open(oid)
        except BadObject as error:
            self.damaged[oid] = error
            kind = "blob"
        if kind == "tree":
            self.add_tree(oid, b"tree/")
        else:
            self._meet(oid, b"")

    def add_pieces(self, older: Collection[str]) -> None:
        """Adds the pieces of each cut file that was met, or whose outline is not among `older`."""
        cut = self._reader.cut_ids()
        for oid in [*filter(cut.__contains__, self.paths), *cut.difference(older, self.paths)]:
            try:
                self._add_pieces_of(oid, self.paths.get(oid, b""))
            except BadObject as error:
                self.damaged[oid] = error

    def _add_pieces_of(self, oid: str, path: bytes) -> None:
        """Each goes by its place in the file, so that its versions lie together in a pack."""
        end = 0
        for group, size in self._reader.groups(oid):
            at, end = end, end + size
            if group not in self._opened_groups:
                for piece, length in self._store.pieces_of_group(oid, group, size):
                    if piece not in self.paths:
                        self._meet(piece, b"%s\0piece %016x" % (path, at))
                    at += length
                self._meet(group, b"%s\0group %016x" % (path, end - size))
                self._opened_groups.add(group)

    def likeliest_deltas(self) -> list[str]:
        """The ids in packing order: by path, and newest first, as that one is read most."""
        paths, newest_first = self.paths, reversed(self.paths)
        return sorted(newest_first, key=lambda oid: (paths[oid].endswith(b"/"), paths[oid]))

    def _has(self, oid: str) -> bool:
        return oid in self._stored or self._reader.has(oid)

    def _meet(self, oid: str, path: bytes) -> bool:
        if oid in self.missing:
            return False
        # A writer may have put it in a pack since the reader looked.
        if self._has(oid) or self._store.reader().has(oid):
            self.paths[oid] = path
        elif oid != EMPTY_TREE and not is_withheld(self._store.path, oid):
            self.missing.add(oid)
        return oid in self.paths

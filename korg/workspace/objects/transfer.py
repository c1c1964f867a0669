"""Copies objects from one store to another, or reads two stores as one."""

import zlib
from collections.abc import Iterable

from korg.workspace.objects.budget import BYTES_PER_FILE, SnapshotBudget
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.formats import EMPTY_TREE, FOLDER, Kind
from korg.workspace.objects.store import Store


def copy_objects(
    source: Store, target: Store, trees: Iterable[str], budget: SnapshotBudget | None = None
) -> None:
    """Give `target` the trees and all below them, durably. Hold both projects' locks."""
    pending, seen, held = list(set(trees)), set(), target.reader()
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
                elif not held.has(oid):
                    data = source.read_blob(oid)
                    if budget:
                        budget.spend(BYTES_PER_FILE + len(zlib.compress(data, 1)))
                    batch.add("blob", data)


class JoinedStore(Store):
    """Writes to `own`, and reads from `other` what that lacks, so comparing copies nothing."""

    def __init__(self, own: Store, other: Store) -> None:
        super().__init__(own.path)
        self._other = other

    def read(self, oid: str, kind: Kind) -> bytes:
        try:
            return super().read(oid, kind)
        except BadObject:
            return self._other.read(oid, kind)

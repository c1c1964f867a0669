"""The leader's copy of a remote worker's folder. The ledger's snapshots are taken of this."""

import os
from collections.abc import Container
from functools import cached_property

from korg.runtime.cluster.exchange import Exchange, Parcel
from korg.settings.schema import SETTINGS_FILE
from korg.workspace.ignore import Include
from korg.workspace.objects import FILE, FOLDER, Entry
from korg.workspace.store import Store
from korg.workspace.worktrees import Worktree, reset


class Base:
    """The tree that a run starts from, as workers may see it."""

    def __init__(self, store: Store, tree: str, private: Include) -> None:
        self._store, self.private = store, private
        self.tree = _blanked(store, tree, _withheld(store, tree, private, ()))
        exchange = Exchange(store)
        exchange.assume(self.tree)
        self.objects = exchange.shared

    @cached_property
    def parcel(self) -> Parcel:
        return Exchange(self._store).pack(self.tree)


class Mirror:
    """A private file that git does not ignore is in the tree. A worker gets an empty one."""

    def __init__(self, folder: Worktree, base: Base) -> None:
        self.folder, self._store, self._private = folder, folder.store, base.private
        self._exchange = Exchange(folder.store, base.objects)
        self._withheld: dict[str, Entry] = {}
        # What each side held when they last spoke.
        self._ours: str | None = None
        self._theirs: str | None = None

    def outgoing(self) -> Parcel | None:
        """What makes the worker's folder like this one, if they differ."""
        if (tree := self.folder.snapshot().tree) == self._ours:
            return None
        self._withheld = _withheld(self._store, tree, self._private, self._exchange.shared)
        self._ours, shown = tree, _blanked(self._store, tree, self._withheld)
        if shown == self._theirs:
            return None
        self._theirs = shown
        return self._exchange.pack(shown)

    def take(self, parcel: Parcel) -> None:
        """A worker cannot change a file that it was not shown. Raises `BadParcel`."""
        if parcel.tree != self._theirs:
            self._exchange.unpack(parcel)
            reset(self.folder, self._store.edited(parcel.tree, self._withheld))
            self._ours, self._theirs = None, parcel.tree


def _withheld(store: Store, tree: str, private: Include, sent: Container[str]) -> dict[str, Entry]:
    def is_private(path: str, entry: Entry) -> bool:
        if os.path.basename(path) == SETTINGS_FILE and b"api_key" in store.read_blob(entry.oid):
            return True
        return private.takes(os.fsencode(path))

    return {
        path: entry
        for path, entry in store.walk(tree)
        if entry.mode != FOLDER and entry.oid not in sent and is_private(path, entry)
    }


def _blanked(store: Store, tree: str, withheld: dict[str, Entry]) -> str:
    if not withheld:
        return tree
    return store.edited(tree, dict.fromkeys(withheld, (FILE, store.write_blob(b""))))

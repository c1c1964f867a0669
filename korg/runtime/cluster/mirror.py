"""Keeps the leader's copy of a remote worker's folder, and keeps private files from that worker.

The ledger's snapshots are taken of this copy.
"""

import os
from collections.abc import Callable, Container
from os.path import basename

from korg.ledger.secret_files import FileKind, kind_of
from korg.policy import Rules
from korg.runtime.cluster.exchange import TreeExchange, TreePack
from korg.settings.schema import SETTINGS_FILE
from korg.workspace.ignore import Include
from korg.workspace.objects import FILE, FOLDER, Store, TreeEntry, object_id
from korg.workspace.trees import changes
from korg.workspace.worktrees import Worktree, reset


def withheld_files(
    store: Store,
    tree: str,
    include: Include,
    rules: Rules | None = None,
    known: Container[str] = (),
) -> dict[str, TreeEntry]:
    """The files in `tree` that are private, or that `rules` keep from being read, by path.

    Those whose bytes are `known` to the other machine are left out.
    """

    def is_private(path: str, entry: TreeEntry) -> bool:
        if rules and rules.against_reading(path):
            return True
        if basename(path) == SETTINGS_FILE and b"api_key" in store.read_blob(entry.oid):
            return True
        return include.takes(os.fsencode(path)) or kind_of(path) is FileKind.ENV

    return {
        path: entry
        for path, entry in store.walk(tree)
        if entry.mode != FOLDER and entry.oid not in known and is_private(path, entry)
    }


def public_tree(store: Store, tree: str, private: Include, rules: Rules | None = None) -> str:
    return blanked(store, tree, withheld_files(store, tree, private, rules))


def blanked(store: Store, tree: str, files: dict[str, TreeEntry]) -> str:
    """`tree` with an empty file in place of each of `files`."""
    if not files:
        return tree
    return store.edited(tree, dict.fromkeys(files, (FILE, store.write_blob(b""))))


class BaseTree:
    """The tree that a run starts from, as workers may see it."""

    def __init__(self, store: Store, tree: str, private: Include, rules: Rules) -> None:
        self.private, self.rules = private, rules
        self.tree = public_tree(store, tree, private, rules)
        self.objects = TreeExchange(store).share(self.tree)


class RemoteFolder:
    """Keeps a worktree equal to a remote worker's, which gets private files as empty ones."""

    def __init__(self, folder: Worktree, base: BaseTree) -> None:
        self.folder, self._store, self._base = folder, folder.store, base
        self._exchange = TreeExchange(folder.store, base.objects)
        self._withheld: dict[str, TreeEntry] = {}
        # What each side held when they last spoke.
        self._ours: str | None = None
        self._theirs: str | None = None

    def outgoing(self) -> TreePack | None:
        """The pack that makes the worker's folder like this one, or None if they are alike."""
        if (tree := self.folder.snapshot().tree) == self._ours:
            return None
        base, known = self._base, self._exchange.shared
        self._withheld = withheld_files(self._store, tree, base.private, base.rules, known)
        self._ours, shown = tree, blanked(self._store, tree, self._withheld)
        if shown == self._theirs:
            return None
        self._theirs = shown
        return self._exchange.pack(shown)

    def next_part(self) -> bytes:
        """More of the pack that `outgoing` began."""
        return self._exchange.next_part()

    def take(self, packed: TreePack, next_part: Callable[[], bytes]) -> list[str]:
        """Apply the worker's changes, unless they touch a private file. Raises `BadPack`.

        If it changed or copied one, nothing is taken, as half of a move is wrong as well. Then the
        result names those files, and `outgoing` takes the worker's folder back.
        """
        if packed.tree == self._theirs:
            return []
        self._exchange.unpack(packed, next_part)
        if not (touched := self._touched(packed.tree)):
            reset(self.folder, self._store.edited(packed.tree, self._withheld))
        self._ours, self._theirs = None, packed.tree
        return touched

    def _touched(self, tree: str) -> list[str]:
        assert self._theirs
        empty, touched = object_id("blob", b""), set()
        # A local command finds an unreadable file empty too, so an empty copy of it is no loss. And
        # its name may be a common one, such as `__init__.py`.
        private = [
            path
            for path in self._withheld
            if kind_of(path) is FileKind.ENV or not self._base.rules.against_reading(path)
        ]
        for change in changes(self._store, self._theirs, tree):
            if change.path in self._withheld:
                touched.add(change.path)
            elif change.after == empty:
                # A copy is known by its name: `backup/keys.json`, or `keys.json.old`.
                name = basename(change.path)
                touched |= {path for path in private if name.startswith(basename(path))}
        return sorted(touched)

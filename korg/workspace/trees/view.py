"""One snapshot, asked about a path at a time."""

import os
from typing import NamedTuple

from korg.workspace.ignore import IgnoreRules, Include
from korg.workspace.objects.database import BadObject
from korg.workspace.objects.formats import FOLDER, LINK
from korg.workspace.objects.store import Store, Tree
from korg.workspace.paths import covers, join, parents, split
from korg.workspace.trees.meta import private_files, read_meta
from korg.workspace.trees.snapshot import Snapshot


class File(NamedTuple):
    """A file or symlink: all that a restore gives back."""

    mode: str
    oid: str
    permissions: int


class View:
    def __init__(self, store: Store, snapshot: Snapshot, outer_rules: IgnoreRules) -> None:
        self.snapshot = snapshot
        self.meta = meta = read_meta(store, snapshot)
        self.tree = Tree(store, snapshot.tree)
        self.private = Tree(store, private_files(store, snapshot))
        self.left_out = meta.ignored | meta.skipped.keys()
        self._store = store
        self._include = Include(meta.include)
        self._bare = {up for path in meta.empty_folders for up in (*parents(path), path)}
        self._above_left_out = {up for path in self.left_out for up in parents(path)}
        self._outer_rules = outer_rules
        self._rules: dict[str, IgnoreRules] = {}
        for path in (*meta.empty_folders, *meta.permissions.exceptions, *meta.absent):
            if {"", ".", "..", ".git"} & set(path.removesuffix("/").split("/")):
                raise BadObject(snapshot.meta, f"names the unsafe path {path!r}")

    def file(self, path: str) -> File | None:
        entry = self.tree.file(path) or self.private.file(path)
        return File(*entry, self.meta.permissions.at(path, entry.mode)) if entry else None

    def folder(self, path: str) -> int | None:
        """The permissions of the folder at `path`, if the snapshot holds one."""
        if self.tree.listing(path) or self.private.listing(path) or path in self._bare:
            return self.meta.permissions.at(path, FOLDER)
        return None

    def hides(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether something at `path` would have been missing from this snapshot."""
        if path + "/" * is_folder in self.meta.absent:
            return False
        if covers(self.left_out, path) or (is_folder and path in self._above_left_out):
            return True
        return self._ignores(path, is_folder)

    def hides_private(self, path: str) -> bool:
        """Like `hides`, but an included file would have been seen though it is ignored."""
        raw = os.fsencode(path)
        seen = self._include.takes(raw) and not covers(self.meta.skipped, path)
        return not (seen and self._entered(path)) and self.hides(path)

    def _entered(self, path: str) -> bool:
        return all(
            not self._ignores(up, is_folder=True)
            or self._include.enters(os.fsencode(up))
            or self.tree.listing(up)
            for up in parents(path)
        )

    def _ignores(self, path: str, is_folder: bool) -> bool:
        steps = [*((up, True) for up in parents(path)), (path, is_folder)]
        return any(
            self._rules_in(split(step)[0]).ignores(os.fsencode(step), folder)
            for step, folder in steps
        )

    def _rules_in(self, folder: str) -> IgnoreRules:
        if folder not in self._rules:
            above = self._rules_in(split(folder)[0]) if folder else self._outer_rules
            file = self.file(join(folder, ".gitignore"))
            text = self._store.read_blob(file.oid) if file and file.mode != LINK else b""
            self._rules[folder] = above.plus(os.fsencode(join(folder, "")), text)
        return self._rules[folder]

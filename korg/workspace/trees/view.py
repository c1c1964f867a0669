"""Looks up paths in a snapshot, and builds a snapshot that differs from it in some paths."""

import os
from functools import cached_property
from typing import NamedTuple

from korg.spelling import Folding
from korg.workspace.ignore import IgnoreRules, Include
from korg.workspace.objects import FOLDER, LINK, BadObject, Store, Tree, is_withheld
from korg.workspace.paths import covers, join, parents, split
from korg.workspace.trees.diff import changes, is_forgotten
from korg.workspace.trees.meta import private_files, read_meta, write_snapshot
from korg.workspace.trees.snapshot import Snapshot


class File(NamedTuple):
    """A file or symlink, with everything about it that a restore brings back."""

    mode: str
    oid: str
    permissions: int


class View:
    """Says what a snapshot holds at a path, and whether it would have left something there out."""

    def __init__(self, store: Store, snapshot: Snapshot, outer_rules: IgnoreRules) -> None:
        self.snapshot = snapshot
        self.meta = meta = read_meta(store, snapshot)
        self.tree = Tree(store, snapshot.tree)
        self.private = Tree(store, private_files(store, snapshot))
        self.left_out = meta.left_out()
        self._store = store
        self._protects = meta.protects_ignored and not is_withheld(store.path, snapshot.private)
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

    def holds(self, path: str) -> bool:
        return bool(self.file(path)) or self.folder(path) is not None

    def children(self, folder: str) -> set[str]:
        """The paths of the files and folders that the snapshot holds directly in `folder`."""
        names = *self.tree.listing(folder), *self.private.listing(folder)
        return {join(folder, name) for name in names} | self._bare_children.get(folder, set())

    def spellings(self, path: str, fold: Folding) -> set[str]:
        """The paths in the snapshot that a disk takes for `path`."""
        found = {""}
        for step in map(fold, (*parents(path), path)):
            found = {each for up in found for each in self.children(up) if fold(each) == step}
        return found

    @cached_property
    def _bare_children(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for path in self._bare:
            found.setdefault(split(path)[0], set()).add(path)
        return found

    def hides(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether something at `path` would have been missing from this snapshot."""
        if path + "/" * is_folder in self.meta.absent:
            return False
        if covers(self.left_out, path) or (is_folder and path in self._above_left_out):
            return True
        return self.ignores(path, is_folder)

    def hides_private(self, path: str) -> bool:
        """Like `hides`, but a protected file would have been seen though it is ignored."""
        if self._protects:
            return covers(self.left_out, path) and path not in self.meta.absent
        raw = os.fsencode(path)
        seen = self._include.takes(raw) and not covers(self.meta.skipped, path)
        return not (seen and self._entered(path)) and self.hides(path)

    def displaces(self, path: str) -> bool:
        """Whether this snapshot needs the name `path`, or that of a folder above it for a file."""
        return self.folder(path) is not None or any(map(self.file, [*parents(path), path]))

    def spares(self, path: str, holder: "View") -> bool:
        """Whether a restore to this snapshot leaves the file that `holder` has at `path`.

        It does if this snapshot would not have held the file, and does not need its place.
        """
        hides = self.hides_private if holder.private.file(path) else self.hides
        return not self.displaces(path) and hides(path)

    def _entered(self, path: str) -> bool:
        return all(
            not self.ignores(up, is_folder=True)
            or self._include.enters(os.fsencode(up))
            or self.tree.listing(up)
            for up in parents(path)
        )

    def ignores(self, path: str, is_folder: bool) -> bool:
        steps = [*((up, True) for up in parents(path)), (path, is_folder)]
        return any(
            self._rules_in(split(step)[0]).ignores(os.fsencode(step), folder)
            for step, folder in steps
        )

    def _rules_in(self, folder: str) -> IgnoreRules:
        if folder not in self._rules:
            above = self._rules_in(split(folder)[0]) if folder else self._outer_rules
            file = self.file(join(folder, ".gitignore"))
            readable = file and file.mode != LINK and not is_forgotten(self._store, file.oid)
            text = self._store.read_blob(file.oid) if file and readable else b""
            self._rules[folder] = above.plus(os.fsencode(join(folder, "")), text)
        return self._rules[folder]


class Revision:
    """Changes to the `present` snapshot, from which a new snapshot is made."""

    def __init__(self, store: Store, present: View) -> None:
        self.present = present
        self.files: dict[str, File | None] = {}
        # The `.git`s to bring back, each with the name of its copy.
        self.repositories: dict[str, str] = {}
        self._store = store
        self._private: set[str] = set()
        self._folders: dict[str, int | None] = {}

    def file(self, path: str) -> File | None:
        return self.files[path] if path in self.files else self.present.file(path)

    def folder(self, path: str) -> int | None:
        return self._folders[path] if path in self._folders else self.present.folder(path)

    def put(self, path: str, file: File, source: View, *, private: bool) -> None:
        """Sets a file. Missing folders above it get the permissions that they have in `source`."""
        self.files[path] = file
        if private or self.present.private.file(path):
            self._private.add(path)
        for up in parents(path):
            if self.folder(up) is None:
                self._folders[up] = source.folder(up)

    def remove(self, path: str) -> None:
        self.files[path] = None

    def set_folder(self, path: str, permissions: int | None) -> None:
        """Sets a folder's permissions. None removes the folder, if nothing stays in it."""
        self._folders[path] = permissions

    def clashes(self) -> list[str]:
        """The paths that would have to be a file and a folder at once."""
        bare = {up for path in self._bare() for up in (*parents(path), path)}

        def is_file(path: str) -> bool:
            return bool(self.file(path)) or path in self.present.left_out

        files = [path for path, file in self.files.items() if file]
        trees = [
            Tree(self._store, self._edited(tree, {}))
            for tree in (self.present.tree, self.present.private)
            if any(map(tree.listing, files))
        ]
        blocked = {p for p in files if p in bare or any(tree.listing(p) for tree in trees)}
        blocked |= {p for p in files if any(map(is_file, parents(p)))}
        return sorted(blocked or {p for p in self._wanted() if any(map(is_file, [*parents(p), p]))})

    def snapshot(self) -> Snapshot:
        """Stores the result. Call it only if there are no clashes."""
        store, present, meta = self._store, self.present, self.present.meta
        written = {path: file for path, file in self.files.items() if file}
        entries = {path: (file.mode, file.oid) for path, file in written.items()}
        private = {path: entries.pop(path) for path in self._private & written.keys()}
        exceptions = {p: n for p, n in meta.permissions.exceptions.items() if p not in self.files}
        exceptions |= {p: file.permissions for p, file in written.items() if file.mode != LINK}
        dropped = {f"{path}/" for path, bits in self._folders.items() if bits is None}
        absent = self.files.keys() - written.keys() | dropped
        revised = meta.revised(exceptions | self._wanted(), self._bare(), absent)
        tree, files = self._edited(present.tree, entries), self._edited(present.private, private)
        return write_snapshot(store, tree, files, revised.with_repositories(self.repositories))

    def _wanted(self) -> dict[str, int]:
        return {path: bits for path, bits in self._folders.items() if bits is not None}

    def _edited(self, tree: Tree, entries: dict[str, tuple[str, str]]) -> str:
        """`tree` with only `entries` at the paths of the revision's files."""
        edits = dict.fromkeys(filter(tree.file, self.files)) | entries
        return self._store.edited(tree.oid, edits)

    def _bare(self) -> frozenset[str]:
        """The folders that stay even if no file is left in them."""
        above = {up for path in (*self.files, *self._folders) for up in parents(path)}
        folders = above.union(self.present.meta.empty_folders, self._folders)
        return frozenset(path for path in folders if self.folder(path) is not None)


def differing(store: Store, one: View, other: View) -> set[str]:
    """Each file and folder that may differ, found without listing what is the same."""
    trees = (one.tree.oid, other.tree.oid), (one.private.oid, other.private.oid)
    paths = {change.path for pair in trees for change in changes(store, *pair)}
    paths |= one.meta.empty_folders ^ other.meta.empty_folders
    paths |= {path.removesuffix("/") for path in other.meta.absent}
    old, new = one.meta.permissions, other.meta.permissions
    paths |= {path for path, _ in old.exceptions.items() ^ new.exceptions.items()}
    if old.usual != new.usual:
        paths |= {path for _, tree in trees for path, _ in store.walk(tree)}
        paths |= other.meta.empty_folders
    return paths


def with_parents(paths: set[str]) -> list[str]:
    return sorted(paths.union(*map(parents, paths)))

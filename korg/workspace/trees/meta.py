"""The `meta` and `private` parts of a snapshot. docs/formats.md gives their format."""

import os
from collections.abc import Iterable, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from korg.patterns import lazy_regex
from korg.workspace.objects import (
    EMPTY_TREE,
    EXECUTABLE,
    FILE,
    FOLDER,
    BadObject,
    ObjectBatch,
    Store,
    Tree,
    encode_tree,
    is_withheld,
)
from korg.workspace.paths import covers
from korg.workspace.rebuildable import is_rebuildable
from korg.workspace.trees.diff import changes
from korg.workspace.trees.snapshot import Change, Snapshot

DEFAULT_PERMISSIONS = {FILE: 0o644, EXECUTABLE: 0o755, FOLDER: 0o755}
# In place of a copy's name, for a repository of which korg made none.
UNCOPIED = "none"
# A `.git`, or one that stands beside it after a restore.
_IN_GIT = lazy_regex(r"(?:^|/)\.git(?:\.(?:old|new)-[0-9a-f]{8})?(?:/|$)")


class Permissions(Struct, frozen=True):
    """The usual permissions for each git mode, and the paths that have others."""

    usual: Mapping[str, int] = field(default_factory=DEFAULT_PERMISSIONS.copy)
    exceptions: Mapping[str, int] = field(default_factory=dict)

    def at(self, path: str, mode: str) -> int:
        """The path's permission bits. A symlink has none, and gives 0."""
        return self.exceptions.get(path, self.usual[mode]) if mode in self.usual else 0


class Move(Struct, frozen=True):
    """Something that git did. docs/formats.md lists the kinds."""

    kind: str
    commit: str

    @staticmethod
    def parse(record: str) -> "Move":
        kind, _, rest = record.partition(" ")
        return Move(kind, rest.partition(" ")[0])

    @property
    def of_head(self) -> bool:
        return self.kind.islower()

    @property
    def is_made(self) -> bool:
        """Whether the commit was made of what was in the folder."""
        return self.kind in ("commit", "resolve")

    @property
    def is_pending(self) -> bool:
        """Whether git stopped while it merged, picked or reverted the commit."""
        return self.kind in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD")

    @property
    def is_commit(self) -> bool:
        return self.kind != "AUTO_MERGE"


class Refs(Struct, frozen=True):
    """The user's git as it stood. `head` is "refs/heads/NAME", a commit, or None without git."""

    head: str | None = None
    branches: Mapping[str, str] = field(default_factory=dict)
    stash: tuple[str, ...] = ()  # Newest first.
    tags: Mapping[str, str] = field(default_factory=dict)
    # What git did last, for `Move.parse`. It is noted because reflogs expire.
    moves: tuple[str, ...] = ()

    @property
    def commit(self) -> str | None:
        """The commit at HEAD."""
        name = (self.head or "").removeprefix("refs/heads/")
        return self.head if name == self.head else self.branches.get(name)

    def tips(self) -> list[str | None]:
        return [self.commit, *self.branches.values(), *self.stash]


class Meta(Struct, frozen=True):
    """What a snapshot holds beside files. In `ignored`, `skipped`, `absent`, folders end in "/"."""

    ignored: frozenset[str] = frozenset()
    skipped: Mapping[str, str] = field(default_factory=dict)
    permissions: Permissions = field(default_factory=Permissions)
    empty_folders: frozenset[str] = frozenset()
    refs: Refs = Refs()
    # The `[snapshot] include` patterns that chose the private files.
    include: tuple[str, ...] = ()
    # Paths known not to exist, though ignore rules would have hidden them.
    absent: frozenset[str] = frozenset()
    # Whether it holds each ignored file that it does not list. Older ones hold only included ones.
    protects_ignored: bool = False
    # The outermost paths that stay private though their ignore rule may go.
    once_ignored: frozenset[str] = frozenset()
    # The size and the time of change of each skipped path, which show that a step changed it.
    stamps: Mapping[str, str] = field(default_factory=dict)
    # The path of each `.git`, with the name of korg's copy of it.
    repositories: Mapping[str, str] = field(default_factory=dict)

    def with_repositories(self, named: Mapping[str, str]) -> "Meta":
        return replace(self, repositories={**self.repositories, **named})

    def repositories_lost(self, later: "Meta") -> dict[str, str]:
        """The `repositories` that were deleted, gutted or replaced by the time of `later`."""
        if self.refs.head and not (self.repositories or later.refs.head):
            return {".git": UNCOPIED}
        return dict(self.repositories.items() - later.repositories.items())

    def is_rebuildable(self, path: str) -> bool:
        """Whether a tool rebuilds `path`, which this snapshot left out. Folders end in "/"."""
        if not self.protects_ignored:
            return is_rebuildable(path)
        return covers(self.ignored, path) and not _IN_GIT.search(path)

    def left_out(self) -> frozenset[str]:
        """The paths that were there, and that the snapshot does not hold."""
        return self.ignored.union(self.skipped)

    def revised(
        self, exceptions: Mapping[str, int], empty: Iterable[str], absent: Iterable[str]
    ) -> "Meta":
        """The same with other unusual permissions, empty folders and absent paths."""
        permissions = Permissions(self.permissions.usual, exceptions)
        return replace(
            self, permissions=permissions, empty_folders=frozenset(empty), absent=frozenset(absent)
        )


def write_snapshot(store: Store, tree: str, private: str, meta: Meta) -> Snapshot:
    """Stores the snapshot of `tree`, with the tree of its `private` files and its meta part."""
    with store.batch() as batch:
        return Snapshot(tree, write_private(store, batch, private), write_meta(batch, meta))


def write_meta(batch: ObjectBatch, meta: Meta) -> str:
    refs, permissions = meta.refs, meta.permissions
    parts: dict[str, Iterable[str]] = {
        "absent": _sorted(meta.absent),
        "empty-folders": _sorted(meta.empty_folders),
        "ignored": _sorted(meta.ignored),
        "include": meta.include,
        "moves": refs.moves,
        "once-ignored": _sorted(meta.once_ignored),
        "protects": ["ignored"] * meta.protects_ignored,
        "permissions": _pairs({path: f"{n:o}" for path, n in permissions.exceptions.items()}),
        "refs": _pairs(
            ({"HEAD": refs.head} if refs.head else {})
            | {f"refs/heads/{name}": commit for name, commit in refs.branches.items()}
            | ({"refs/stash": " ".join(refs.stash)} if refs.stash else {})
        ),
        "repositories": _pairs(meta.repositories),
        "skipped": _pairs(meta.skipped),
        "stamps": _pairs(meta.stamps),
        "tags": _pairs(refs.tags),
        "usual-permissions": _pairs({mode: f"{n:o}" for mode, n in permissions.usual.items()}),
    }
    blobs = {name: os.fsencode("\0".join([*records, ""])) for name, records in parts.items()}
    entries = {name: (FILE, batch.add("blob", data)) for name, data in blobs.items() if data}
    return batch.add("tree", encode_tree(entries))


def read_meta(store: Store, snapshot: Snapshot) -> Meta:
    parts = store.read_tree(snapshot.meta)

    def records(name: str) -> list[str]:
        data = store.read_blob(parts[name].oid) if name in parts else b""
        return os.fsdecode(data).split("\0")[:-1]

    def pairs(name: str) -> dict[str, str]:
        found = records(name)
        return dict(zip(found[::2], found[1::2], strict=True))

    def octal(name: str) -> dict[str, int]:
        return {key: int(bits, 8) & 0o7777 for key, bits in pairs(name).items()}

    try:
        refs = pairs("refs")
        head, stash = refs.pop("HEAD", None), refs.pop("refs/stash", "")
        branches = {name.removeprefix("refs/heads/"): commit for name, commit in refs.items()}
        return Meta(
            frozenset(records("ignored")),
            pairs("skipped"),
            Permissions(DEFAULT_PERMISSIONS | octal("usual-permissions"), octal("permissions")),
            frozenset(records("empty-folders")),
            Refs(head, branches, tuple(stash.split()), pairs("tags"), tuple(records("moves"))),
            tuple(records("include")),
            frozenset(records("absent")),
            "ignored" in records("protects"),
            frozenset(records("once-ignored")),
            repositories=pairs("repositories"),
            stamps=pairs("stamps"),
        )
    except ValueError as error:
        raise BadObject(snapshot.meta, "is not the meta part of a snapshot") from error


def head_of(store: Store, snapshot: Snapshot) -> str | None:
    """`Meta.refs.head`, without the cost of reading the rest."""
    return _pairs_in(store, snapshot, "refs").get("HEAD")


def repositories_of(store: Store, snapshot: Snapshot) -> dict[str, str]:
    """`Meta.repositories`, without the cost of reading the rest."""
    return _pairs_in(store, snapshot, "repositories")


def _pairs_in(store: Store, snapshot: Snapshot, name: str) -> dict[str, str]:
    part = store.read_tree(snapshot.meta).get(name)
    records = os.fsdecode(store.read_blob(part.oid)).split("\0") if part else []
    return dict(zip(records[::2], records[1::2], strict=False))


def same_files(store: Store, a: Snapshot, b: Snapshot) -> bool:
    """Whether `a` and `b` hold the same files, folders and permissions."""
    if a.tree != b.tree or private_files(store, a) != private_files(store, b):
        return False
    first, second = store.read_tree(a.meta), store.read_tree(b.meta)
    parts = ("empty-folders", "permissions", "usual-permissions")
    return all(first.get(part) == second.get(part) for part in parts)


def write_private(store: Store, batch: ObjectBatch, files: str) -> str:
    """Stores the private part, salted so that its id cannot confirm a guess of the files."""
    entries = {"salt": (FILE, batch.add("blob", store.salt()))}
    if files != EMPTY_TREE:
        entries["files"] = FOLDER, files
    return batch.add("tree", encode_tree(entries))


def private_files(store: Store, snapshot: Snapshot) -> str:
    """The id of the tree of private files. It is not salted, so it must not be published."""
    if is_withheld(store.path, snapshot.private):
        return EMPTY_TREE
    entry = store.read_tree(snapshot.private).get("files")
    return entry.oid if entry else EMPTY_TREE


def private_changes(store: Store, before: Snapshot, after: Snapshot) -> list[Change]:
    """The private files that differ, but for those that one side only left out."""
    found = changes(store, private_files(store, before), private_files(store, after))
    old, new = (read_meta(store, snapshot) for snapshot in (before, after))
    unseen = {"added": old.left_out(), "deleted": new.left_out(), "modified": frozenset()}
    return [c for c in found if c.path in old.absent or not covers(unseen[c.status], c.path)]


def private_tree(store: Store, snapshot: Snapshot) -> Tree:
    """For looking up private files, of which there may be too many to list."""
    return Tree(store, private_files(store, snapshot))


def private_paths(store: Store, snapshot: Snapshot) -> list[str]:
    return store.paths(private_files(store, snapshot))


def _sorted(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=os.fsencode)


def _pairs(table: Mapping[str, str]) -> list[str]:
    return [record for key in _sorted(table) for record in (key, table[key])]

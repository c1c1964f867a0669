"""Merges trees three ways, follows moved files, and makes the snapshot that lands a tree."""

import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import cache

from msgspec import Struct

from korg.workspace.content import MOST_IN_MEMORY, PART, Content
from korg.workspace.objects import EXECUTABLE, FILE, LINK, Store, Tree, TreeEntry
from korg.workspace.paths import parents, split
from korg.workspace.trees.diff import changes, is_forgotten
from korg.workspace.trees.meta import private_files, read_meta, write_snapshot
from korg.workspace.trees.snapshot import Snapshot
from korg.workspace.trees.view import File

# Past so many pairs of files, only a move that changed no byte is found.
_PAIRS_COMPARED = 40_000


class Merged(Struct, frozen=True):
    """A merge's result. A conflict has markers, or our side where lines cannot be merged."""

    tree: str
    conflicts: list[str]


def merge(store: Store, base: str, ours: str, theirs: str) -> Merged:
    trees = [Tree(store, oid) for oid in (base, ours, theirs)]
    edits: dict[str, TreeEntry | None] = {}
    conflicts = set()
    for change in changes(store, base, theirs):
        old, our, their = (tree.file(change.path) for tree in trees)
        if our == old:
            edits[change.path] = their
        elif our != their:
            edits[change.path], clean = merge_file(store, old, our, their)
            if not clean:
                conflicts.add(change.path)
    # A path cannot be a file on one side and a folder on the other.
    remaining = Tree(store, store.edited(ours, {p: None for p, e in edits.items() if e is None}))
    written = {path: entry for path, entry in edits.items() if entry}
    clashes = {p for p in written if remaining.listing(p) or any(map(remaining.file, parents(p)))}
    tree = store.edited(remaining.oid, {p: e for p, e in written.items() if p not in clashes})
    return Merged(tree, sorted(conflicts | clashes))


def merge_file(
    store: Store, old: TreeEntry | None, our: TreeEntry | None, their: TreeEntry | None
) -> tuple[TreeEntry | None, bool]:
    if not (our and their) or LINK in (our.mode, their.mode, old and old.mode):
        return our, False
    mode = their.mode if old and old.mode == our.mode else our.mode
    modes_agree = bool(old) or our.mode == their.mode
    if our.oid == their.oid or (old and old.oid == their.oid):
        return TreeEntry(mode, our.oid), modes_agree
    if old and old.oid == our.oid:
        return TreeEntry(mode, their.oid), True
    sides = [store.content(side.oid) if side else Content.of(b"") for side in (old, our, their)]
    if any(side.size > MOST_IN_MEMORY for side in sides):
        return our, False
    texts = [side.whole() for side in sides]
    if any(b"\0" in text for text in texts):
        return our, False
    text, clean = _merge_lines(texts)
    return TreeEntry(mode, store.write_blob(text)), clean and modes_agree


def _merge_lines(texts: list[bytes]) -> tuple[bytes, bool]:
    import pygit2

    # pygit2 merges only blobs in a repository, and decodes the result as UTF-8. Going through
    # Latin-1 carries any bytes there and back.
    with tempfile.TemporaryDirectory(prefix="korg-") as scratch:
        repository = pygit2.init_repository(scratch, bare=True)
        blobs = [repository.create_blob(text.decode("latin-1").encode()) for text in texts]
        base, ours, theirs = (
            pygit2.IndexEntry(label, blob, pygit2.enums.FileMode.BLOB)
            for label, blob in zip(("base", "ours", "theirs"), blobs, strict=True)
        )
        result = repository.merge_file_from_index(base, ours, theirs)
    return result.contents.encode("latin-1"), result.automergeable


def with_tree(store: Store, present: Snapshot, tree: str) -> Snapshot:
    """`present` with `tree` for its files. All else stays, unless a new file needs its place."""
    meta = read_meta(store, present)
    differences = changes(store, present.tree, tree)
    added = {change.path for change in differences if change.status == "added"}
    deleted = {change.path for change in differences if change.status == "deleted"}
    above = {up for path in added for up in parents(path)}

    def displaced(path: str) -> bool:
        return not added.isdisjoint([*parents(path), path])

    files = private_files(store, present)
    gone = {path for path in store.paths(files) if path in above or displaced(path)}
    exceptions = {
        path: bits
        for path, bits in meta.permissions.exceptions.items()
        if path not in deleted and path not in gone and not displaced(path)
    }
    private = Tree(store, files)
    for change in differences:
        # A file that replaces a private one, such as `.env`, must not become more readable.
        replaced = private.file(change.path)
        was = replaced.mode if replaced else change.before_mode
        exceptions.pop(change.path, None)
        if was in (FILE, EXECUTABLE) and change.after_mode in (FILE, EXECUTABLE):
            bits = meta.permissions.at(change.path, was)
            if change.after_mode != was:
                bits = bits & ~0o111 if was == EXECUTABLE else bits | 0o100 | (bits & 0o044) >> 2
            if bits != meta.permissions.usual[change.after_mode]:
                exceptions[change.path] = bits
    empty = (path for path in meta.empty_folders - above if not displaced(path))
    files = store.edited(files, dict.fromkeys(gone))
    return write_snapshot(store, tree, files, meta.revised(exceptions, empty, deleted))


def find_moves(
    store: Store, gone: Mapping[str, File | TreeEntry], new: Mapping[str, File | TreeEntry]
) -> dict[str, str]:
    """For each file of `gone`, the one of `new` that is clearly the most like it, if any is."""

    @cache
    def lines(oid: str) -> Counter[bytes]:
        data = b"" if is_forgotten(store, oid) else store.read_small(oid)
        return Counter(filter(bytes.strip, data.splitlines()))

    def likeness(old: File | TreeEntry, file: File | TreeEntry) -> float:
        if (old.mode == LINK) != (file.mode == LINK):
            return 0
        ours, theirs = lines(old.oid), lines(file.oid)
        return (ours & theirs).total() / max(ours.total(), theirs.total(), 1)

    by_id: dict[str, list[str]] = {}
    for path, file in new.items():
        by_id.setdefault(file.oid, []).append(path)
    others = new.keys() - {path for old in gone.values() for path in by_id.get(old.oid, [])}
    compared = others if len(gone) * len(others) <= _PAIRS_COMPARED else ()
    found = {}
    for path, old in gone.items():
        scores = {p: likeness(old, new[p]) for p in by_id.get(old.oid, compared)}
        least = max([0.5, *scores.values()])
        best = [p for p, score in scores.items() if score >= least]
        best = [p for p in best if split(p)[1] == split(path)[1]] or best
        if len(best) == 1:
            found[path] = best[0]
    claims = Counter(found.values())
    return {path: there for path, there in found.items() if claims[there] == 1}


def follow_moves(store: Store, base: str, mover: str, editor: str) -> tuple[str, str]:
    """`base` and `editor`, with each file that `mover` moved and `editor` edited at its new path.

    A merge of the three then carries the edit to where the file went.
    """
    was, moved, edited = (Tree(store, tree) for tree in (base, mover, editor))
    made = changes(store, base, mover)
    gone = {c.path: file for c in made if not c.after and (file := was.file(c.path))}
    # An empty file is like every other empty one.
    wanted = [
        path
        for path, file in gone.items()
        if edited.file(path) not in (None, file) and store.head(file.oid, PART).strip()
    ]
    if not wanted:
        return base, editor
    new = {c.path: file for c in made if not c.before and (file := moved.file(c.path))}
    places = {
        path: there
        for path, there in find_moves(store, gone, new).items()
        if path in wanted and _is_free(was, there) and _is_free(edited, there)
    }
    return _with_moves(store, was, places), _with_moves(store, edited, places)


def _is_free(tree: Tree, path: str) -> bool:
    return not (tree.listing(path) or any(map(tree.file, [*parents(path), path])))


def _with_moves(store: Store, tree: Tree, places: Mapping[str, str]) -> str:
    arrivals = {there: tree.file(path) for path, there in places.items()}
    return store.edited(tree.oid, dict.fromkeys(places) | arrivals)

"""Telling where a file went from what it held."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

from korg.workspace.objects.formats import LINK, TreeEntry
from korg.workspace.objects.store import Store, Tree
from korg.workspace.paths import parents, split
from korg.workspace.trees.diff import changes
from korg.workspace.trees.view import File

# Past so many pairs of files, only a move that changed no byte is found.
_PAIRS_COMPARED = 40_000


def moves(
    store: Store, gone: Mapping[str, File | TreeEntry], new: Mapping[str, File | TreeEntry]
) -> dict[str, str]:
    """For each file of `gone`, the one of `new` that is clearly the most like it, if any is."""

    @cache
    def lines(oid: str) -> Counter[bytes]:
        return Counter(filter(bytes.strip, store.read_blob(oid).splitlines()))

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
        if edited.file(path) not in (None, file) and store.read_blob(file.oid).strip()
    ]
    if not wanted:
        return base, editor
    new = {c.path: file for c in made if not c.before and (file := moved.file(c.path))}
    places = {
        path: there
        for path, there in moves(store, gone, new).items()
        if path in wanted and _is_free(was, there) and _is_free(edited, there)
    }
    return _with_moves(store, was, places), _with_moves(store, edited, places)


def _is_free(tree: Tree, path: str) -> bool:
    return not (tree.listing(path) or any(map(tree.file, [*parents(path), path])))


def _with_moves(store: Store, tree: Tree, places: Mapping[str, str]) -> str:
    arrivals = {there: tree.file(path) for path, there in places.items()}
    return store.edited(tree.oid, dict.fromkeys(places) | arrivals)

"""Telling where a file went from what it held."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

from korg.workspace.objects import LINK
from korg.workspace.paths import split
from korg.workspace.store import Store
from korg.workspace.view import File

# Past so many pairs of files, only a move that changed no byte is found.
_PAIRS_COMPARED = 40_000


def moves(store: Store, gone: Mapping[str, File], new: Mapping[str, File]) -> dict[str, str]:
    """For each file of `gone`, the one of `new` that is clearly the most like it, if any is."""

    @cache
    def lines(oid: str) -> Counter[bytes]:
        return Counter(filter(bytes.strip, store.read_blob(oid).splitlines()))

    def likeness(old: File, file: File) -> float:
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

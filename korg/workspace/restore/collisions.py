"""Fits a snapshot to a disk that takes several of its names for one.

Such a snapshot comes from another machine, or from a merge with a change of letter case.
"""

from collections import defaultdict
from collections.abc import Iterator

from korg.spelling import Folding
from korg.workspace.ignore import IgnoreRules
from korg.workspace.objects import Store
from korg.workspace.paths import split
from korg.workspace.restore.plan import taken_for
from korg.workspace.trees import Revision, View, differing, with_parents


def without_collisions(
    store: Store, present: View, target: View, rules: IgnoreRules
) -> tuple[View, dict[str, str]]:
    """`target` with one spelling for each name, and the files that had to give way, with why.

    Folders that collide become one. Of files that collide, the one that is on disk stays.
    """
    left_out: dict[str, str] = {}
    while rules.folding and (groups := _collisions(store, present, target, rules.folding)):
        revision = Revision(store, target)
        for group in groups:
            kept = _kept(present, target, group)
            for other in sorted(group - {kept}):
                for path, place in _move(revision, present, other, kept):
                    left_out[path] = taken_for(place)
        target = View(store, revision.snapshot(), rules)
    return target, left_out


def _collisions(store: Store, present: View, target: View, fold: Folding) -> list[set[str]]:
    """The outermost groups of paths that are one on disk. The present has none, as it is there."""
    new = with_parents(differing(store, present, target))
    folders = {split(path)[0] for path in new if target.holds(path) and not present.holds(path)}
    groups = defaultdict(set)
    for folder in folders:
        for path in target.children(folder):
            groups[folder, fold(path)].add(path)
    found = [
        group for group in groups.values() if len(group) > 1 and not all(map(present.holds, group))
    ]
    depth = min((min(group).count("/") for group in found), default=0)
    return [group for group in found if min(group).count("/") == depth]


def _kept(present: View, target: View, group: set[str]) -> str:
    """The spelling that is on disk, unless it is a folder's and its files move to another."""
    here = min(group, key=lambda path: (not present.holds(path), path))
    folders = sorted(path for path in group - {here} if not target.file(path))
    if folders and not target.file(here) and not all(map(target.holds, _below(present, here))):
        return folders[0]
    return here


def _move(revision: Revision, present: View, source: str, to: str) -> Iterator[tuple[str, str]]:
    """Moves all at `source` to `to`. Yields each file that gives way, and the one that stays."""
    target = revision.present
    file, bits = target.file(source), target.folder(source)
    if file:
        revision.remove(source)
        rival = revision.file(to)
        if rival == file and split(source)[1] == split(to)[1]:
            return
        if revision.folder(to) is not None or (rival and present.file(source) != file):
            yield source, to
            return
        if rival:
            yield to, source
        revision.put(to, file, target, private=bool(target.private.file(source)))
    elif revision.file(to):
        for path in _below(target, source):
            if target.file(path):
                revision.remove(path)
                yield path, to
            else:
                revision.set_folder(path, None)
    else:
        revision.set_folder(source, None)
        if revision.folder(to) is None:
            revision.set_folder(to, bits)
        for path in sorted(target.children(source)):
            yield from _move(revision, present, path, f"{to}/{split(path)[1]}")


def _below(view: View, path: str) -> Iterator[str]:
    """`path` and all that the snapshot holds in it."""
    yield path
    for child in view.children(path):
        yield from _below(view, child)

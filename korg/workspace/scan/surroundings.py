"""Reads what affects a scan from outside the folder: git's index and outer ignore rules."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from korg.spelling import Folding, folding_at
from korg.workspace.disk import read_optional
from korg.workspace.git import GlobalExcludes, Repository
from korg.workspace.ignore import IgnoreRules, fold
from korg.workspace.rebuildable import FINDER_FILE


class Tracked(Struct, frozen=True):
    """The paths that git tracks, as a sorted list for each repository that applies."""

    lists: tuple[Sequence[bytes], ...] = ()
    # Git's index may spell a name otherwise than the disk, so the lists are folded with this.
    folding: Folding | None = None

    def plus(self, paths: Sequence[bytes]) -> "Tracked":
        """`paths` must be as `fold_paths` gives them."""
        return Tracked((*self.lists, paths), self.folding)

    def folded(self, folding: Folding | None) -> "Tracked":
        return Tracked(tuple(fold_paths(paths, folding) for paths in self.lists), folding)

    def has(self, path: bytes) -> bool:
        path = fold(path, self.folding)
        return path in self._from(path)

    def has_below(self, folder: bytes) -> bool:
        folder = fold(folder, self.folding)
        return any(path.startswith(folder + b"/") for path in self._from(folder + b"/"))

    def _from(self, key: bytes) -> list[bytes]:
        """In each list, the first path that does not sort before `key`."""
        return [paths[at] for paths in self.lists if (at := bisect_left(paths, key)) < len(paths)]


def fold_paths(paths: Sequence[bytes], folding: Folding | None) -> Sequence[bytes]:
    return sorted(fold(b"\0".join(paths), folding).split(b"\0")) if folding and paths else paths


class Surroundings(Struct, frozen=True):
    rules: IgnoreRules
    repository: Repository | None = None
    # Paths that count as tracked where there is no repository to ask.
    tracked: Tracked = Tracked()


def surroundings_of(root: Path, excludes: GlobalExcludes | None = None) -> Surroundings:
    repository = Repository.around(root)
    excludes = excludes or GlobalExcludes()
    everywhere = excludes.read(repository)
    plain = IgnoreRules.none(folding_at(root), excludes.ignores_case)
    # Finder leaves one in each folder that it shows, and rewrites it at any time.
    plain = plain.plus(b"", FINDER_FILE.encode()).plus(b"", everywhere)
    if repository is None:
        return Surroundings(plain)
    rules = plain.plus(b"", repository.excludes())
    folder = b""
    for name in map(os.fsencode, root.relative_to(repository.top).parts):
        above = repository.top / os.fsdecode(folder) / ".gitignore"
        rules = rules.plus(folder, read_optional(above, follow=False))
        if rules.ignores(folder + name, is_folder=True):
            # The repository wants none of this project; obeying it would record nothing.
            return Surroundings(plain, repository)
        folder += name + b"/"
    return Surroundings(rules.inside(folder), repository)

"""Reads what affects a scan from outside the folder: git's index and outer ignore rules."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from korg.workspace.disk import read_optional
from korg.workspace.git import GlobalExcludes, Repository
from korg.workspace.ignore import IgnoreRules


class Tracked(Struct, frozen=True):
    """The paths that git tracks, as a sorted list for each repository that applies."""

    lists: tuple[Sequence[bytes], ...] = ()

    def plus(self, paths: Sequence[bytes]) -> "Tracked":
        return Tracked((*self.lists, paths))

    def has(self, path: bytes) -> bool:
        return path in self._from(path)

    def has_below(self, folder: bytes) -> bool:
        return any(path.startswith(folder + b"/") for path in self._from(folder + b"/"))

    def _from(self, key: bytes) -> list[bytes]:
        """In each list, the first path that does not sort before `key`."""
        return [paths[at] for paths in self.lists if (at := bisect_left(paths, key)) < len(paths)]


class Surroundings(Struct, frozen=True):
    rules: IgnoreRules
    repository: Repository | None = None
    # Paths that count as tracked where there is no repository to ask.
    tracked: Tracked = Tracked()


def surroundings_of(root: Path, excludes: GlobalExcludes | None = None) -> Surroundings:
    repository = Repository.around(root)
    plain = IgnoreRules().plus(b"", (excludes or GlobalExcludes()).read(repository))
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

"""Remembers what was ignored, so that it stays private when its ignore rule goes."""

import os

from korg.workspace.paths import split
from korg.workspace.trees import Meta


class OnceIgnored:
    """The outermost paths that a rule has ignored, and that git has not tracked since.

    A folder ends in "/", or in "/*" if the rule was for all that is in it. One with a name such
    as `build` is also listed with "/." once it has held data, and it or a folder in it with
    "/.." once it has held a hand-made file. What a tool rebuilds is remembered only while it
    exists, as there is no end to its names.
    """

    def __init__(self, *, active: bool) -> None:
        self._active = active
        self._lasting: set[str] = set()
        self._frozen: frozenset[str] | None = None
        self._rebuildable: frozenset[str] = frozenset()
        self._learnt: dict[bytes, set[bytes]] = {}

    def __contains__(self, path: bytes) -> bool:
        name = os.fsdecode(path)
        return name in self._lasting or name in self._rebuildable

    def add(self, path: bytes) -> None:
        if self._active and (name := os.fsdecode(path)) not in self._lasting:
            self._lasting.add(name)
            self._frozen = None

    def discard(self, path: bytes) -> None:
        if (name := os.fsdecode(path)) in self._lasting:
            self._lasting.remove(name)
            self._frozen = None

    def lasting(self) -> frozenset[str]:
        if self._frozen is None:
            self._frozen = frozenset(self._lasting)
        return self._frozen

    def learnt_in(self, folder: bytes) -> set[bytes]:
        """The names in `folder` that the cache of an earlier scan may still take for public."""
        return self._learnt.get(folder[:-1], set())

    def follow(self, meta: Meta) -> None:
        """Takes note of the snapshot that was just made."""
        if self._active:
            self._rebuildable = meta.ignored

    def learn(self, meta: Meta, private: list[str]) -> bool:
        """Takes in a snapshot of another process, and returns whether it held anything new.

        `private` are its private files, if it is too old to list what was ignored.
        """
        lasting = meta.once_ignored.union(private, () if meta.protects_ignored else meta.ignored)
        new = (lasting - self._lasting) | (meta.ignored - self._rebuildable)
        self._lasting |= lasting
        self._rebuildable, self._frozen = self._rebuildable | meta.ignored, None
        for folder, name in map(split, new):
            self._learnt.setdefault(os.fsencode(folder), set()).add(os.fsencode(name))
        return bool(new)

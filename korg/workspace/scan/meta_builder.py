"""Builds a snapshot's meta part folder by folder, so that a change costs only its folder's work."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TypeVar

from korg.workspace.objects import FOLDER, LINK, git_mode
from korg.workspace.scan.visit import Visit
from korg.workspace.trees import DEFAULT_PERMISSIONS, Meta, Permissions, Refs

_T = TypeVar("_T")


class MetaBuilder:
    def __init__(self) -> None:
        # How many files and folders of the snapshot have each `st_mode`, and each folder's share.
        self._total: dict[int, int] = defaultdict(int)
        self._shares: dict[bytes, tuple[Mapping[int, int], int | None]] = {}
        self._usual: dict[str, int] = {}
        self._ignored: dict[bytes, list[str]] = {}
        self._skipped: dict[bytes, dict[str, str]] = {}
        self._exceptions: dict[bytes, dict[str, int]] = {}
        self._empty: set[bytes] = set()

    def update(self, visits: Mapping[bytes, Visit], paths: Iterable[bytes]) -> None:
        """Takes in the folders at `paths`, which came, went or changed."""
        changed = []
        for path in paths:
            if path in self._shares:
                self._remove(path)
            if visit := visits.get(path):
                self._add(visit)
                changed.append(visit)
        before, self._usual = self._usual, self._commonest()
        odd = {mode for mode in self._total if self._is_odd(mode)}
        for visit in changed if before == self._usual else visits.values():
            self._note_exceptions(visit, odd)

    def meta(self, skipped: Mapping[bytes, str], refs: Refs, include: tuple[str, ...]) -> Meta:
        """The meta part. `skipped` are the paths left out that belong to no folder."""
        return Meta(
            frozenset(chain.from_iterable(self._ignored.values())),
            _merged([_decoded(skipped), *self._skipped.values()]),
            Permissions(self._usual, _merged(self._exceptions.values())),
            frozenset(os.fsdecode(path[:-1]) for path in self._empty),
            refs,
            include,
        )

    def _add(self, visit: Visit) -> None:
        path = visit.path
        own = visit.permissions if path and visit.leads else None
        self._shares[path] = visit.listing.modes, own
        self._count(visit.listing.modes, own, 1)
        if visit.ignored:
            self._ignored[path] = list(map(os.fsdecode, visit.ignored))
        if visit.skipped:
            self._skipped[path] = _decoded(visit.skipped)
        if path and visit.empty and not visit.inherited.ignored:
            self._empty.add(path)

    def _remove(self, path: bytes) -> None:
        self._count(*self._shares.pop(path), -1)
        for table in (self._ignored, self._skipped, self._exceptions):
            table.pop(path, None)
        self._empty.discard(path)

    def _count(self, modes: Mapping[int, int], own: int | None, sign: int) -> None:
        for mode, number in modes.items():
            self._total[mode] += sign * number
        if own is not None:
            self._total[stat.S_IFDIR | own] += sign

    def _commonest(self) -> dict[str, int]:
        """The commonest permissions for each git mode. A tie goes to the lowest."""
        ranked = sorted(self._total, key=lambda mode: (self._total[mode], -mode))
        found = {_kind(mode): stat.S_IMODE(mode) for mode in ranked if self._total[mode]}
        found.pop(LINK, None)
        return DEFAULT_PERMISSIONS | found

    def _is_odd(self, mode: int) -> bool:
        return not stat.S_ISLNK(mode) and stat.S_IMODE(mode) != self._usual[_kind(mode)]

    def _note_exceptions(self, visit: Visit, odd: set[int]) -> None:
        found = {}
        if not odd.isdisjoint(visit.listing.modes):
            found = {
                os.fsdecode(visit.path + name): stat.S_IMODE(seen.stamp[0])
                for name, seen in visit.listing.files().items()
                if seen.stamp[0] in odd
            }
        # A folder that leads to nothing keeps its permissions too, for when a file is landed in it.
        bits = visit.permissions
        if visit.path and bits is not None and bits != self._usual[FOLDER]:
            found[os.fsdecode(visit.path[:-1])] = bits
        if found:
            self._exceptions[visit.path] = found
        else:
            self._exceptions.pop(visit.path, None)


def _kind(mode: int) -> str:
    return FOLDER if stat.S_ISDIR(mode) else git_mode(mode)


def _decoded(skipped: Mapping[bytes, str]) -> dict[str, str]:
    return {os.fsdecode(path): reason for path, reason in skipped.items()}


def _merged(tables: Iterable[dict[str, _T]]) -> dict[str, _T]:
    return dict(chain.from_iterable(map(dict.items, tables)))

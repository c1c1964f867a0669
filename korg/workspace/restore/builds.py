"""Tells a build's output from an edit by hand, among the files of a folder such as `build`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache
from math import inf
from pathlib import Path

from korg.workspace.objects import Store
from korg.workspace.paths import join, parents, split
from korg.workspace.rebuildable import is_shipped_script, is_web_file, output_folder
from korg.workspace.restore.disk_view import DiskView
from korg.workspace.trees import Snapshot, private_tree, read_meta

# One build writes its files within so many seconds of each other.
_SECONDS_OF_A_BUILD = 5
# Files that each look hand-made must be closer, as an agent also edits several in a row.
_SECONDS_OF_A_BUNDLE = 0.25


class Builds:
    """Goes by when each file was last written. It looks at a folder only once."""

    def __init__(self, root: Path, store: Store, present: Snapshot) -> None:
        self._store, self._present, self._disk = store, present, DiskView(root)
        self._private = private_tree(store, present)
        self._times = cache(self._times_in)

    def wrote(self, path: str) -> bool:
        """Whether a file that looks hand-made was last written, or cleaned away, with output."""
        if not (folder := output_folder(path)):
            return False
        if is_shipped_script(path) or not self._disk.status(folder):
            return True
        if not (self._disk.status(path) or is_web_file(path)):
            return False
        own, (output, web) = self._time_of(path), self._times(folder)
        if _count_near(output, own, _SECONDS_OF_A_BUILD):
            return True
        itself = bool(self._private.file(path))
        return is_web_file(path) and _count_near(web, own, _SECONDS_OF_A_BUNDLE) > itself

    def written_with(self, built: Iterable[str], paths: Iterable[str]) -> list[str]:
        """Those of `paths` that were written with or after a `built` file in the same folder."""
        first = {output_folder(p): self._time_of(p) for p in sorted(built, key=self._time_of)[::-1]}
        return [
            path
            for path in paths
            if self._time_of(path) > first.get(output_folder(path), inf) - _SECONDS_OF_A_BUILD
        ]

    def _time_of(self, path: str) -> float:
        """A file that is gone left its time on the folder above it."""
        statuses = map(self._disk.status, [path, *parents(path)[::-1]])
        return next((status.st_ctime for status in statuses if status), 0)

    def _times_in(self, folder: str) -> tuple[list[float], list[float]]:
        """Those of what is left out as output, and of the web files that are stored."""
        above, name = split(folder)
        tree = self._private.listing(above).get(name) if self._disk.is_folder(folder) else None
        stored = (join(folder, path) for path in (self._store.paths(tree.oid) if tree else ()))
        ignored = read_meta(self._store, self._present).ignored
        output = (path for path in ignored if path.startswith(f"{folder}/"))
        return self._sorted_times(output), self._sorted_times(filter(is_web_file, stored))

    def _sorted_times(self, paths: Iterable[str]) -> list[float]:
        statuses = (self._disk.status(path.removesuffix("/")) for path in paths)
        return sorted(status.st_ctime for status in statuses if status)


def _count_near(times: list[float], own: float, seconds: float) -> int:
    return bisect_left(times, own + seconds) - bisect_right(times, own - seconds)

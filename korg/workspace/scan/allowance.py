"""Chooses the ignored files that fit `[snapshot] max_ignored_files` and `max_ignored_mb`.

The choice depends only on folders that were listed, and those are watched. So a full scan and a
watcher choose alike, and neither looks far into a folder that does not fit.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from heapq import heapify, heappop, heappush

from korg.workspace.scan.visit import Visit, above

# The size and path of the smallest file that does not fit.
Cutoff = tuple[float, bytes]
NO_CUTOFF: Cutoff = math.inf, b""

# After so many folders were listed and found large, no other is looked at.
_MOST_MISSES = 16


def admit_folders(
    visits: Mapping[bytes, Visit],
    paths: Iterable[bytes],
    room: int,
    revisit: Callable[[bytes, int], Visit],
) -> None:
    """Admits each of the folders at `paths` whole or not at all, while there is room for names.

    Those with the fewest siblings on the way to them come first, and one that would take over
    half of what is left comes last. So a huge data set does not crowd out what lies beside it.
    `revisit` lists a folder again, and admits it if it has at most so many names.
    """
    queue = [_turn(visits, path) for path in paths if not visits[above(path)].inherited.optional]
    heapify(queue)
    misses = 0
    while queue:
        rank, _, path = heappop(queue)
        if not (visit := visits.get(path)):
            continue
        is_last, optional, fits = rank == math.inf, visit.inherited.optional, False
        if is_last or not optional or misses < _MOST_MISSES:
            share = room if is_last else room // 2
            if visit.count is None:
                visit = revisit(path, share)
            count = visit.count or 0
            fits = count <= share
            misses += optional and not fits
            if share < count <= room:
                heappush(queue, (math.inf, count, path))
                continue
        if fits == visit.crowded:
            visit = revisit(path, room if fits else -1)
        if not visit.crowded:
            room -= visit.count or 0
        for inner in visit.inner if optional else ():
            heappush(queue, (rank * len(visit.inner), 0, inner))


def _turn(visits: Mapping[bytes, Visit], path: bytes) -> tuple[float, int, bytes]:
    if visits[path].inherited.optional:
        return 1, 0, path
    # The folders below one such as `build` may hold a whole generated site.
    is_last = visits[above(path)].inherited.unsure
    return math.inf if is_last else 0, visits[path].count or 0, path


def cutoff_for(visits: list[Visit], room: int) -> Cutoff:
    """Where `room` bytes run out, when the files of `visits` are taken smallest first."""
    if sum(sum(visit.sizes.values()) for visit in visits) > room:
        for size, path in sorted(file for visit in visits for file in visit.ranked()):
            if (room := room - size) < 0:
                return size, path
    return NO_CUTOFF

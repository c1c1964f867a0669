"""Finds the files that a step changed without its snapshot showing it, so that an undo names them.

A watcher misses writes through mmap or an outside hard link. Such a file differs from the step's
snapshot, though it was last written while the step ran. It may also hold an unseen edit from
before the step, so it is neither credited nor taken back.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from korg.history.events import AgentToolCall
from korg.history.project import Project, is_unowned
from korg.history.read import snapshot_of
from korg.ledger.events import Event
from korg.workspace.objects import BadObject
from korg.workspace.trees import Snapshot, changes, private_files

# A file's times come from a clock that lags by up to so much.
_LAG_MS = 10


def missed_writes(project: Project, events: Iterable[Event], now: Snapshot) -> dict[str, str]:
    """The files of `now` that the steps which these events end wrote unseen, each with why."""
    ledger, store = project.ledger, project.store
    ends = [
        event
        for event in events
        if event.type == AgentToolCall.TYPE
        and event.branch == project.folder_id
        and event.started
        and event.has_snapshot
        # A call that was refused leaves out of its snapshot what the user did meanwhile.
        and AgentToolCall.of(event, ledger).success
    ]

    @cache
    def rewritten(since: Snapshot) -> set[str]:
        pairs = (since.tree, now.tree), (private_files(store, since), private_files(store, now))
        found = (change for pair in pairs for change in changes(store, *pair))
        return {each.path for each in found if each.before not in (None, each.after) and each.after}

    missed = {}
    with suppress(BadObject):
        for path in sorted(rewritten(snapshot_of(ends[0]))) if ends else ():
            written = _written_ms(project, path) + _LAG_MS
            end = next((each for each in ends if written < each.recorded_ms), None)
            if not end or path not in rewritten(snapshot_of(end)):
                continue
            start = ledger.event(end.started or 0)
            if is_unowned(start) and written >= start.recorded_ms:
                missed[path] = (
                    f"it changed during step {end.seq}, unseen; "
                    f"`korg rewind --before {end.seq} -- PATH` restores it as that step found it"
                )
    return missed


def _written_ms(project: Project, path: str) -> float:
    with suppress(OSError):
        return os.lstat(project.root / path).st_ctime_ns / 1e6
    return float("inf")

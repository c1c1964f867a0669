"""Works out what a rewind does about private files, and which losses it cannot make good.

A private file changes only through the steps that the rewind takes back or makes live again. So it
ends up as the first step taken back found it, and the rest of the user's data stays as it is now.
The exception is a project folder that was deleted or emptied: its files come back, whoever did it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from korg.history.events import FilesChanged, LedgerRewind, RestoreStarted, StepStarted
from korg.history.read import STARTS, Entry, Timeline, changes_of, pause_at, resumed_by, snapshot_of
from korg.history.record import open_steps_of
from korg.history.restore.operation import Present
from korg.ledger.events import Event
from korg.workspace.objects import BadObject, Store
from korg.workspace.paths import covers, parents
from korg.workspace.restore import losses
from korg.workspace.trees import File, Revision, Snapshot, View, differing, with_parents

# What is at a path: a file, or a folder's permissions. Folders' paths end in "/".
_State = File | int | None


class _Interval(NamedTuple):
    """What happened between two snapshots that follow each other in the ledger."""

    previous: Event
    # None for what is not recorded yet.
    event: Event | None
    after: Snapshot


@dataclass
class _NetChange:
    """What a series of steps did to one private path."""

    # The snapshot that the first of them found.
    source: View
    found: _State
    left: _State
    # Somebody else changed it between two of them.
    edited: bool = False
    # No step changed it. It went when the whole folder was emptied by hand.
    emptied: bool = False


class RevisedTarget:
    """Works out the `snapshot` that a rewind to `target`, the state at `seq`, restores.

    That is `target` with its private files revised. `stays`, `edited` and `lost` go to the preview.
    """

    def __init__(
        self,
        present: Present,
        seq: int,
        target: Snapshot,
        is_named: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """A private path that the user named (`is_named`) goes back, whoever changed it."""
        self._present, self._seq, self._is_named = present, seq, is_named
        self._store, self._ledger = present.project.store, present.project.ledger
        self._now, self._then = present.views(present.snapshot, target)
        self._live_now, self._live_then = Timeline(self._ledger), Timeline(self._ledger, seq)
        self._view = lru_cache(4)(self._readable)
        self._taken_back: dict[str, _NetChange] = {}
        # These go to the target's version: what steps made live again did, and what is in doubt.
        self._to_target: dict[str, _NetChange] = {}
        # What the steps taken back made that no snapshot holds. To lose that is no loss.
        self._made: set[str] = set()
        # The `.git`s that steps deleted or replaced since the target.
        self.lost_git: set[str] = set()
        # Private files that differ from the target and stay, as only the user changed them.
        self.stays: list[str] = []
        # Private files that are restored although the user changed them too.
        self.edited: list[str] = []
        # The paths that no snapshot holds and that are deleted or changed, each with why none does.
        self.lost = {
            path: reason
            for path, reason in self._losses(target, present.snapshot).items()
            if (is_named(path) and not self._now.private.file(path))
            or not self._then.ignores(path.rstrip("/"), path.endswith("/"))
        }
        self._follow()
        self.snapshot = self._revised()

    def _intervals(self) -> Iterator[_Interval]:
        """Those since the last moment that the live timeline shares with the target's, in order."""
        ledger, since = self._ledger, self._seq
        for rewind in LedgerRewind.find(ledger, newest_first=True):
            if rewind.event.seq <= since:
                break
            since = min(since, rewind.target_seq_id)
        previous = ledger.last(snapshot_of=ledger.id, through=since)
        for event in ledger.find(snapshot_of=ledger.id, after=since):
            # The target of `--before` is the snapshot in the step's start.
            is_target = event.seq == self._seq + 1 and snapshot_of(event) == self._then.snapshot
            if previous and not is_target:
                yield _Interval(previous, event, snapshot_of(event))
            previous = event
        if previous:
            yield _Interval(previous, None, self._now.snapshot)

    def _follow(self) -> None:
        """Notes, interval by interval, what steps did to private paths and what they lost."""
        # The last snapshot before those that gc dropped, and whether a step changed any of them.
        known: View | None = None
        in_doubt = False
        for interval in self._intervals():
            before, event = snapshot_of(interval.previous), interval.event
            by_step = self._is_a_steps(interval)
            noted = self._net_changes_for(event) if by_step else None
            if by_step and not (event and event.type in STARTS):
                self._note_losses(interval, taken_back=noted is self._taken_back)
            if not (known or self._may_concern(before, interval)):
                continue
            old, new = self._view(before), self._view(interval.after)
            if new and not by_step and self._net_changes_for(event) is self._taken_back:
                self._note_if_emptied(interval, known or old or self._then, new)
            if known or not (old and new):
                known = known or old or self._then
                in_doubt |= noted is not None and before.private != interval.after.private
                if new and in_doubt:
                    self._note(self._to_target, known, new, edited=True)
                if new:
                    known, in_doubt = None, False
            elif (went_to := self._rewind_target(interval.previous)) is not None:
                if went_to < self._seq < interval.previous.seq:
                    self._note_reverted(old, new)
            elif noted is not None:
                # In a pause, nothing tells a step's change from the user's.
                paused = event is not None and event.type == FilesChanged.TYPE
                self._note(noted, old, new, edited=paused)

    def _may_concern(self, before: Snapshot, interval: _Interval) -> bool:
        """Whether a path that is private, then or now, may have changed. Most steps change none."""
        if (before.private, before.meta) != (interval.after.private, interval.after.meta):
            return True
        changed = changes_of(self._ledger, interval.event) if interval.event else []
        return any(self._now.private.file(change.path) for change in changed)

    def _is_a_steps(self, interval: _Interval) -> bool:
        """Whether a step or a restore may have made its changes. In a pause, any step may have."""
        ledger, (previous, event, _) = self._ledger, interval
        if event is None:
            if previous.type == RestoreStarted.TYPE or open_steps_of(ledger, ledger.id):
                return True
            paused = bool(pause_at(ledger))
        elif event.type == FilesChanged.TYPE:
            paused = bool(FilesChanged.of(event, None).ends_gap)
        else:
            return True
        if not paused:
            return False
        # A step that began before the stretch counts too, by its end.
        for later in ledger.find(branch=ledger.id, after=previous.seq - 1):
            if (later.started and later.started < previous.seq < later.seq) or (
                later.type == StepStarted.TYPE and (event is None or later.seq < event.seq)
            ):
                return True
        return False

    def _net_changes_for(self, event: Event | None) -> dict[str, _NetChange] | None:
        """Where to note an event that the rewind abandons or makes live again, or else None."""
        if event is None:
            return self._taken_back
        is_live = self._live_now.is_live(event.seq)
        if is_live == self._live_then.is_live(event.seq):
            return None
        return self._taken_back if is_live else self._to_target

    def _rewind_target(self, start: Event) -> int | None:
        """The seq that `start` set out to rewind to, if it begins or resumes a rewind."""
        if start.type != RestoreStarted.TYPE:
            return None
        first = self._ledger.event(resumed_by(start) or start.seq)
        closing = RestoreStarted.of(first, self._ledger).closing
        return closing.target_seq_id if isinstance(closing, LedgerRewind) else None

    def _readable(self, snapshot: Snapshot) -> View | None:
        with suppress(BadObject):
            self._store.read_tree(snapshot.tree)
            return self._present.views(snapshot)[0]
        return None

    def _changed(self, old: View, new: View) -> Iterator[tuple[str, _State, _State]]:
        """The private paths that differ, each with both states."""
        now, then = self._now, self._then
        views = old, new, now, then
        for name in with_parents(differing(self._store, old, new)):
            paths = []
            if not (now.tree.file(name) or then.tree.file(name)):
                paths += [name] * any(view.private.file(name) for view in views)
            if not (now.tree.listing(name) or then.tree.listing(name)):
                holds = any(view.private.listing(name) for view in views)
                paths += [f"{name}/"] * (holds or then.ignores(name, is_folder=True))
            for path in paths:
                if (found := _at(old, path)) != (left := _at(new, path)):
                    yield path, found, left

    def _note(
        self, noted: dict[str, _NetChange], old: View, new: View, edited: bool = False
    ) -> None:
        for path, found, left in self._changed(old, new):
            # To be left out of one snapshot is no change, unless the file grew and was skipped.
            hid = _unseen(new, path) and os.path.lexists(self._present.folder.root / path)
            if _unseen(old, path) or (hid and path not in new.meta.skipped):
                continue
            change = noted.setdefault(path, _NetChange(old, found, found))
            change.edited |= edited or change.left != found
            change.left, change.emptied = left, False

    def _note_if_emptied(self, interval: _Interval, old: View, new: View) -> None:
        """The private files of a folder that was emptied by hand come back as they last were."""
        if not _is_emptied(self._store, old, new):
            return
        self._note_losses(interval, taken_back=True)
        # The target's files count too, as a snapshot may have caught the folder half emptied.
        for source in (self._then, old):
            for path, found, left in self._changed(source, new):
                earlier = self._taken_back.get(path)
                by_step = earlier and not earlier.emptied and earlier.found != earlier.left
                if left is None and not (by_step or _unseen(new, path)):
                    self._taken_back[path] = _NetChange(source, found, None, emptied=True)

    def _note_reverted(self, old: View, new: View) -> None:
        """What a rewind took away from the target comes back, unless it was changed since."""
        for path, found, left in self._changed(old, new):
            if (found, left) == (_at(self._then, path), _at(self._now, path)):
                self._to_target[path] = _NetChange(old, left, found)

    def _note_losses(self, interval: _Interval, taken_back: bool) -> None:
        """What a step lost stays lost, also once an earlier rewind has abandoned the step."""
        start, event, after = interval
        if event and event.started and (opening := self._ledger.event(event.started)).has_snapshot:
            start = opening
        elif event and event.type != FilesChanged.TYPE:
            return
        before = snapshot_of(start)
        if before.meta == after.meta or not (taken_back or (event and event.seq > self._seq)):
            return
        old, new = self._view(before), self._view(after)
        if old and new:
            self.lost_git.update(old.meta.repositories_lost(new.meta))
        entry = Entry(event or start, ledger=self._ledger)
        found = self._losses(before, after) if old and new else entry.lost
        if event and event.started and old and old.meta.protects_ignored:
            # Only at the step's end could its change be told from a file that merely found room.
            found = {path: reason for path, reason in found.items() if path in entry.lost}
        # The paths that a file tool named have copies of their own.
        for change in entry.named_changes:
            found.pop(change.path, None)
        for path, reason in found.items():
            was_there = covers(self._then.left_out, path)
            if was_there or (
                taken_back and path not in self._made and not self._then.tree.file(path)
            ):
                self.lost[path] = reason
        if old and new and taken_back:
            self._made |= new.left_out - old.left_out

    def _losses(self, before: Snapshot, after: Snapshot) -> dict[str, str]:
        return losses(self._store, self._present.folder.root, before, after)

    def _revised(self) -> Snapshot:
        """The target, with each private path as it is now, as a step found it or as it was then."""
        now, then = self._now, self._then
        back, forth = (
            {
                path: change
                for path, change in noted.items()
                # What the user has made anew in an emptied folder stays.
                if change.found != change.left and not (change.emptied and _at(now, path))
            }
            for noted in (self._taken_back, self._to_target)
        )
        # The snapshot to take each path from, where that is not the target.
        sources: dict[str, View] = {}
        for path in sorted({*back, *(path for path, _, _ in self._changed(then, now))}):
            first, later = back.get(path), forth.get(path)
            expected = first.left if first else later.found if later else _at(then, path)
            if not (first or later or self._is_named(path)):
                sources[path] = now
                continue
            if _at(now, path) != expected or any(each and each.edited for each in (first, later)):
                self.edited += [] if _unseen(now, path) else [path]
            if first and not later and (_unseen(then, path) or not self._is_named(path)):
                sources[path] = first.source
        # Where a file and a folder need the same name, the target decides.
        while clashes := (revision := self._revision(sources)).clashes():
            near = {up for path in clashes for up in (*parents(path), path)}
            below = {f"{path}/" for path in clashes}
            involved = [p for p in sources if p.rstrip("/") in near or covers(below, p)]
            for path in involved or list(sources):
                self.edited += [path] * (sources.pop(path) is now)
            if not sources:
                return then.snapshot
        self.stays = [
            path
            for path, source in sources.items()
            if source is now
            and not (path.endswith("/") or _unseen(then, path) or _unseen(now, path))
        ]
        return revision.snapshot() if sources else then.snapshot

    def _revision(self, sources: dict[str, View]) -> Revision:
        then = self._then
        revision = Revision(self._store, then)
        # A new snapshot names as absent only what its revision removes.
        taken = dict.fromkeys(then.meta.absent, then) | sources
        for path, source in sorted(taken.items()):
            state = _at(source, path)
            if path.endswith("/"):
                if not _unseen(source, path):
                    revision.set_folder(path[:-1], source.folder(path[:-1]))
            elif not isinstance(state, File):
                revision.remove(path)
            elif not (source is self._now and then.spares(path, source)):
                revision.put(path, state, source, private=True)
        return revision


def _is_emptied(store: Store, old: View, new: View) -> bool:
    """Whether every file went, or all that `rm -rf *` takes, which leaves hidden names."""
    code, private = (set(store.read_tree(tree.oid)) for tree in (old.tree, old.private))
    left = {name for tree in (new.tree, new.private) for name in store.read_tree(tree.oid)}
    stayed = (code | private) & left
    if any(not name.startswith(".") for name in code):
        return all(name.startswith(".") for name in stayed)
    return bool(code | private) and not stayed


def _at(view: View, path: str) -> _State:
    return view.folder(path[:-1]) if path.endswith("/") else view.file(path)


def _unseen(view: View, path: str) -> bool:
    """Whether something may have been at `path` though the snapshot does not hold it."""
    return _at(view, path) is None and covers(view.left_out, path) and path not in view.meta.absent

"""Takes a session's snapshots, and records the changes that no step accounts for."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from korg.history.events import Body, FilesChanged, Gap, RestoreStarted
from korg.history.project import Project
from korg.history.read import pause_at, snapshot_of
from korg.history.record.background import (
    UNFINISHED,
    background_snapshot,
    note_too_many,
    refuse_too_many,
    start_background,
)
from korg.history.record.calls import EventContext, RecordedFolder
from korg.history.record.space import within_limits
from korg.history.record.steps import (
    close_dead_steps,
    credit_nobody,
    differ,
    open_steps_of,
    record_gap,
    why_unknown,
    with_changes,
)
from korg.ledger.events import Event
from korg.settings import StoreSettings
from korg.workspace.objects import OutOfTime, OverBudget, SnapshotBudget, TooManyFiles
from korg.workspace.scan import Folder, Progress
from korg.workspace.trees import Snapshot


class Observer:
    """Takes snapshots for a recorder. Callers hold the project's lock.

    A `branch` of None means the project's own folder.
    """

    def __init__(
        self,
        project: Project,
        folder: Folder,
        session: str,
        progress: Progress | None,
        record: Callable[[Body, EventContext], Event],
        warn: Callable[[str], None],
        limits: StoreSettings | None,
    ) -> None:
        self.limits = limits
        self.project, self.ledger = project, project.ledger
        self.folder, self.session = folder, session
        self.progress, self._record, self._warn = progress, record, warn
        self._began = time.monotonic()
        # The starts of the steps that this process is running.
        self.open_steps: set[int] = set()

    def take(self, branch: RecordedFolder | None, budget: SnapshotBudget | None = None) -> Snapshot:
        if branch:
            return branch.folder.snapshot(None, budget)
        return self.folder.snapshot(self.progress, budget)

    def limited(self, branch: RecordedFolder | None, seconds: float | None = None) -> Snapshot:
        return within_limits(self.project, partial(self.take, branch), seconds, self.limits)

    def attempt(self, branch: RecordedFolder | None) -> Snapshot | str:
        """A snapshot, or why there is none. Work in a worktree cannot go on without one."""
        if branch:
            return self.limited(branch)
        try:
            if self.folder.patience < math.inf:
                return self._in_time()
            taken = self.limited(None, self.folder.settings.max_scan_seconds)
        except OverBudget as limit:
            if isinstance(limit, TooManyFiles):
                note_too_many(self.project, limit.hint)
            self._pause(limit)
            return limit.message
        note_too_many(self.project, None)
        return taken

    def _in_time(self) -> Snapshot:
        """A snapshot for a caller that cannot wait. One that takes long goes on without it."""
        refuse_too_many(self.project)
        if not background_snapshot(self.project):
            patience, most = self.folder.patience, self.folder.settings.max_scan_seconds
            # The time that it has waited for the lock counts too.
            left = max(self._began + patience - time.monotonic(), patience / 3)
            if most and most <= patience:
                return self.limited(None, most)
            with suppress(OutOfTime):
                return self.limited(None, left)
            start_background(self.project)
        raise OverBudget(*UNFINISHED)

    def _pause(self, limit: OverBudget) -> None:
        """Record that snapshots have stopped. Each session needs its own for its certificate."""
        # A session of `korg exec` is one step, and a certificate names it if it has no snapshot.
        bare = self.session.startswith("exec-") and not self.ledger.last(
            session=self.session, snapshot_of=self.ledger.folder_id
        )
        pause = pause_at(self.ledger, session=None if bare else self.session)
        if not pause or pause.reason != limit.message:
            self._record(Gap(limit.message, paused_until=limit.hint), EventContext())
            self._warn(
                f"Snapshots have stopped; events are still recorded. {limit.message} {limit.hint}"
            )

    def account(
        self, branch: RecordedFolder | None, now: Snapshot, as_of: int | None = None
    ) -> Snapshot:
        """Closes dead steps, records what no running step explains, and returns `now`."""
        branch_id = branch.id if branch else self.ledger.folder_id
        close_dead_steps(self.project, self.folder, branch_id, now, self.session, self.open_steps)
        last = self.ledger.last(snapshot_of=branch_id)
        if last and last.type == RestoreStarted.TYPE:
            gap = Gap("korg was stopped while it restored files.")
            record_gap(self.ledger, last, with_changes(self.project, gap, snapshot_of(last), now))
        elif last and branch:
            then = snapshot_of(last)
            if not open_steps_of(self.ledger, branch_id) and differ(self.project, then, now):
                changed = with_changes(self.project, FilesChanged(), then, now)
                self._record(changed, EventContext(branch=branch))
        elif not last or all(
            why_unknown(self.ledger, start) for start in open_steps_of(self.ledger, branch_id)
        ):
            credit_nobody(self.project, now, as_of)
        return now

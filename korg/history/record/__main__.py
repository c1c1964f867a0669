"""The process of a background snapshot. Its input is the locked file that shows its progress."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from korg.errors import KorgError
from korg.history.events import Actor
from korg.history.project import Project, project_at
from korg.history.record.background import Stored, note_progress, note_too_many
from korg.history.record.recorder import Recorder
from korg.history.record.size import forget_size, settings_of
from korg.history.record.space import within_limits
from korg.ledger.events import NO_SESSION
from korg.workspace.objects import TooManyFiles

_MARK = 0
# Hooks wait for the lock for so long at most. After that, the next of them tries.
_SECONDS_LOCKED = 10
_FILES_BETWEEN_NOTES = 64


def _progress(done: int, total: int) -> None:
    if done % _FILES_BETWEEN_NOTES == 1 or done == total:
        note_progress(_MARK, Stored(done, total))


def _catch_up(project: Project) -> None:
    recorder = Recorder(project, settings_of(project).snapshot, NO_SESSION, None, Actor.HOOK)
    folder = recorder.folder
    # An unfinished snapshot has added to the store, and not to its tally.
    forget_size(project)
    # Git's repositories are copied only under the lock.
    folder.restorable = False
    try:
        within_limits(project, lambda budget: folder.snapshot(_progress, budget))
    except TooManyFiles as refusal:
        note_too_many(project, refusal.hint)
        return
    note_too_many(project, None)
    folder.restorable = True
    with project.lock.held():
        # From here on a hook waits for the lock, and then takes its own snapshot.
        os.close(_MARK)
        seconds = min(_SECONDS_LOCKED, folder.settings.max_scan_seconds or _SECONDS_LOCKED)
        recorder.observe(within_limits(project, lambda b: folder.snapshot(None, b), seconds))


if __name__ == "__main__":
    # The next snapshot meets the same error, and has somebody to tell.
    with suppress(KorgError, OSError):
        if found := project_at(Path(sys.argv[1])):
            with found:
                _catch_up(found)

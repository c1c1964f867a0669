"""Removes a fork's folder. Its history stays, and a rewind brings its files back."""

import os
from collections.abc import Collection

from korg.durable import temp_for
from korg.errors import Refusal
from korg.history.events import ForkDiscarded, RunStarted
from korg.history.project import Project, is_running, parent_of, step_is_running
from korg.history.restore import session_of
from korg.ledger.events import Event
from korg.text import some
from korg.workspace.git import remove_all
from korg.workspace.restore import is_noise
from korg.workspace.trees import Snapshot, read_meta


def unstored_paths(fork: Project) -> list[str]:
    """What discarding would erase for good. No event is recorded."""
    with session_of(fork, "fork") as recorder, fork.lock.held():
        return _unstored(fork, recorder.folder.snapshot())


def discard_fork(fork: Project, erasing: Collection[str] = ()) -> Event:
    """Removes the fork's folder. `erasing` are the unstored paths that the user gave up."""
    discarded = ForkDiscarded(fork.ledger.id)
    with session_of(fork, "fork") as recorder, fork.lock.held():
        _check_unused(fork)
        if lost := [path for path in _unstored(fork, recorder.observe()) if path not in erasing]:
            raise Refusal(
                f"No snapshot holds {some(lost)}, so the fork was not discarded.",
                "Move out what you need, and pass --yes to erase the rest.",
            )
        # Moved whole, so that an interruption leaves no part that could pass for the fork.
        doomed = fork.root.rename(temp_for(fork.root))
        try:
            event = recorder.record(discarded)
        except BaseException:
            doomed.rename(fork.root)
            raise
        remove_all(doomed)
    if parent := parent_of(fork):
        with parent, session_of(parent, "fork") as recorder:
            if parent.attached and not parent.ledger.damage():
                recorder.record(discarded)
    return event


def _unstored(fork: Project, now: Snapshot) -> list[str]:
    meta = read_meta(fork.store, now)
    git = [".git/"] if os.path.lexists(fork.root / ".git") else []
    return sorted(path for path in {*meta.ignored, *meta.skipped, *git} if not is_noise(path))


def _check_unused(fork: Project) -> None:
    if fork.home.resolve().is_relative_to(fork.root):
        raise Refusal("korg's own data lies in the fork.", "Move KORG_HOME elsewhere.")
    busy = [start for start in fork.ledger.open_steps() if step_is_running(fork, start)]
    busy += [run for run in fork.ledger.find(type=RunStarted.TYPE) if is_running(fork, run.session)]
    if busy:
        raise Refusal(
            f"{busy[0].session} is still running in the fork, so it was not discarded.",
            "Stop it, or let it end.",
        )

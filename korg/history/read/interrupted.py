"""Finds a restore that a crash left half done. Every command asks, so it reads no snapshot."""

from korg.history.events import RestoreStarted, RestoreUndone
from korg.history.project import Project
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger


def interrupted_restore(project: Project) -> Event | None:
    """The intent of a rewind or landing that a crash left half done."""
    if _unclosed_intent(project.ledger) is None:
        return None
    # A restore that is still under way holds this lock.
    with project.lock.held():
        return _unclosed_intent(project.ledger)


def _unclosed_intent(ledger: Ledger) -> Event | None:
    """A later rewind that was carried through leaves nothing of an earlier restore to finish."""
    for intent in RestoreStarted.find(ledger, newest_first=True):
        if intent.event.branch != ledger.folder_id:
            continue
        origin = ledger.event(intent.resumes) if intent.resumes else intent.event
        closed = ledger.last(started=origin.seq)
        if closed is None:
            return origin
        if closed.type != RestoreUndone.TYPE:
            break
    return None

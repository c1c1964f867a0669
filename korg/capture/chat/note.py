"""The note that tells an agent which of its changes were taken back since its last prompt."""

from collections.abc import Iterable

from korg.capture.chat.lineage import inherited
from korg.history.events import LedgerRewind, PathsRestored, StepUndone
from korg.history.project import Project
from korg.history.read import Timeline, entry_of, undone_blocks, undone_steps
from korg.ledger.canonical import MAX_SAFE_INTEGER
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.ledger.redaction import redact_text
from korg.text import count, one_line

_RESTORES = (LedgerRewind.TYPE, StepUndone.TYPE, PathsRestored.TYPE)
_NAMES_SHOWN = 8
_NAME_LENGTH = 100
# A client wraps the note in tags, which a file's name must not close. Nor may it close its quotes.
_ESCAPES = {ord(mark): f"\\x{ord(mark):02x}" for mark in '<>"'}

_TAKEN_BACK = "The user took back changes that you made to: {}."
_BROUGHT_BACK = "The user brought back your changes to: {}."
_ADVICE = "Read these files again before you rely on them, and do not reverse this unless asked."


def note_for(project: Project, session: str, recorded_as: int | None = None) -> str:
    """The note for the session's new prompt, or "" if its work stands as at the last one.

    `recorded_as` is the new prompt's seq, if the ledger already holds it.
    """
    ledger, now = project.ledger, MAX_SAFE_INTEGER
    # Most prompts end here, after a few look-ups in the index.
    latest = [event for kind in _RESTORES if (event := ledger.last(type=kind))]
    if not latest:
        return ""
    then = _told_through(ledger, session, recorded_as or now, max(latest, key=lambda e: e.seq))
    earlier = inherited(project, session)
    then = then or max(earlier.values(), default=0)
    restores = [event for kind in _RESTORES for event in ledger.find(type=kind, after=then)]
    if not restores:
        return ""
    held = (earlier | {session: now}).items()
    steps = [e for name, seq in held for e in ledger.find(session=name, through=seq) if e.started]
    if not steps:
        return ""
    was_out, is_out = (_taken_back(ledger, steps, seq) for seq in (then, now))
    taken, brought = _paths(project, is_out - was_out), _paths(project, was_out - is_out)
    was_set, is_set = (_path_restores(ledger, seq) for seq in (then, now))
    if was_set != is_set:
        own = _paths(project, {step.seq for step in steps} - is_out)
        taken |= own & _paths(project, is_set - was_set)
        brought |= own & _paths(project, was_set - is_set)
    # A file that a restore could not bring back, or had no need to touch, is no news.
    changed = _paths(project, (event.seq for event in restores))
    news = {_TAKEN_BACK: taken & changed, _BROUGHT_BACK: (brought - taken) & changed}
    sentences = [words.format(_names(project, paths)) for words, paths in news.items() if paths]
    return " ".join(["Note from korg:", *sentences, _ADVICE]) if sentences else ""


def _told_through(ledger: Ledger, session: str, before: int, restore: Event) -> int:
    """The seq of the session's last prompt `before` that seq, which carried the last note."""
    found = ledger.find(session=session, tool=PROMPT, through=before - 1, newest_first=True)
    for earlier in found:
        # An import may record a prompt long after it was given.
        is_late = earlier.imported and str(earlier.timestamp) < str(restore.timestamp)
        if "/" not in str(earlier.agent) and not (is_late and earlier.seq > restore.seq):
            return earlier.seq
    return 0


def _taken_back(ledger: Ledger, steps: list[Event], through: int) -> set[int]:
    """The seqs of the steps that were undone or rewound at the event `through`."""
    timeline, undone = Timeline(ledger, through), undone_steps(ledger, through=through)
    earlier = (step.seq for step in steps if step.seq <= through)
    return {seq for seq in earlier if seq in undone or not timeline.is_live(seq)}


def _path_restores(ledger: Ledger, through: int) -> set[int]:
    """The seqs of the restores of single paths or blocks that stood at `through`."""
    live = Timeline(ledger, through).find(type=PathsRestored.TYPE)
    paths = {event.seq for event in live} - undone_steps(ledger, through=through).keys()
    return paths.union(undone_blocks(ledger, through=through))


def _paths(project: Project, seqs: Iterable[int]) -> set[tuple[str, bool]]:
    """The paths that the events changed, each with whether a model may be told its name."""
    paths = set()
    for seq in seqs:
        entry = entry_of(project, project.ledger.event(seq))
        paths |= {(change.path, True) for change in entry.changed_files}
        paths |= {(change.path, True) for change in entry.named_changes}
        paths |= {(change.path, False) for change in entry.private_changes}
    return paths


def _names(project: Project, paths: set[tuple[str, bool]]) -> str:
    public = sorted(path for path, is_public in paths if is_public)
    secrets = project.secrets.values()
    shown = (one_line(redact_text(path, secrets)) for path in public[:_NAMES_SHOWN])
    names = [f'"{one_line(name.translate(_ESCAPES), _NAME_LENGTH)}"' for name in shown]
    if more := len(public) - len(names):
        names.append(count(more, "more file"))
    if private := {path for path, _ in paths}.difference(public):
        names.append(count(len(private), "ignored or private file"))
    return ", ".join(names)

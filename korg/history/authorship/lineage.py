"""Which recorded edits of one file lead from its state in the base to its state in the head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# A blob id and a mode; both are None where there is no file.
State = tuple[str | None, str | None]


class FileEdit(NamedTuple):
    before: State
    after: State
    # Whose steps made it, or may have. Empty for a rewind and for an edit outside any step.
    sessions: frozenset[str]
    # For a redo, the state that it merged back in.
    redone: State | None = None


@dataclass(frozen=True, eq=False)
class _Lineage:
    """The edit that made a state, and how the state that it started from was made."""

    edit: FileEdit
    earlier: "_Lineage | None"


def contributors(edits: Sequence[FileEdit], base: State, head: State) -> set[str]:
    """The sessions whose edits lead from `base` to `head`. `edits` are all, oldest first.

    Contents decide, so abandoned edits count: git also abandons work, and a commit outlives a
    rewind. Where no edit led to `head`, it was made from the latest state after recording ended.
    """
    if not edits:
        return set()
    base, head = _as_seen(base, edits), _as_seen(head, edits)
    start = next((n for n, edit in enumerate(edits) if base in (edit.before, edit.after)), 0)
    lineages: dict[State, _Lineage | None] = {base: None}
    left_by: dict[State, frozenset[str]] = {}
    for edit in edits[start:]:
        so_far = lineages.setdefault(edit.before, None)
        # A redo, a checkout, a stash that is popped or an undo only brings earlier work back.
        returns = edit.after in lineages and (
            not edit.sessions
            or left_by.get(edit.after) == edit.sessions
            or any(earlier.after == edit.after for earlier in _edits_of(so_far))
        )
        if edit.after != base and not returns:
            redone = _edits_of(lineages.get(edit.redone) if edit.redone else None)
            sessions = edit.sessions.union(*(earlier.sessions for earlier in redone))
            lineages[edit.after] = _Lineage(edit._replace(sessions=sessions), so_far)
        left_by[edit.before] = edit.sessions
    lineage = lineages[head if head in lineages else edits[-1].after]
    return {session for edit in _edits_of(lineage) for session in edit.sessions}


def _as_seen(state: State, edits: Sequence[FileEdit]) -> State:
    """`state` with the mode that korg saw. Where git is told to ignore modes, it stores another."""
    seen = [side for edit in edits for side in (edit.before, edit.after) if side[0] == state[0]]
    return state if state in seen or not seen else seen[0]


def _edits_of(lineage: _Lineage | None) -> Iterator[FileEdit]:
    while lineage:
        yield lineage.edit
        lineage = lineage.earlier

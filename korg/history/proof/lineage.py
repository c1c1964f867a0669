"""Which recorded edits of one file lead from its state in the base to its state in the head."""

from collections.abc import Sequence
from typing import NamedTuple

# A blob id and a mode; both are None where there is no file.
State = tuple[str | None, str | None]


class Edit(NamedTuple):
    before: State
    after: State
    # Whose steps made it, or may have. Empty for a rewind and for an edit outside any step.
    sessions: frozenset[str]


# Each state on the way, with the sessions of the edit that led to it.
_Lineage = dict[State, frozenset[str]]


def contributors(edits: Sequence[Edit], base: State, head: State) -> set[str]:
    """`edits` are all of the file's, oldest first, the abandoned ones too.

    Contents decide, not the live timeline: git also abandons work, and a commit outlives a rewind.
    Where no edit led to `head`, it was made from the latest state after recording ended.
    """
    start = next((n for n, edit in enumerate(edits) if base in (edit.before, edit.after)), 0)
    lineages: dict[State, _Lineage] = {base: {}}
    left_by: dict[State, frozenset[str]] = {}
    for edit in edits[start:]:
        so_far = lineages.setdefault(edit.before, {})
        # A redo, a checkout, an undo or a stash that is popped only brings earlier work back.
        returns = edit.after in lineages and (
            not edit.sessions or edit.after in so_far or left_by.get(edit.after) == edit.sessions
        )
        if edit.after != base and not returns:
            lineages[edit.after] = so_far | {edit.after: edit.sessions}
        left_by[edit.before] = edit.sessions
    end = head if head in lineages or not edits else edits[-1].after
    return set().union(*lineages.get(end, {}).values())

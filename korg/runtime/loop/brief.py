"""What an agent is told at its start."""

from collections.abc import Sequence
from dataclasses import dataclass

from korg.runtime.loop.session import Outcome


@dataclass(frozen=True)
class Brief:
    task: str
    files: Sequence[str]
    # The relevant files, the most relevant first.
    shown: Sequence[str]
    # The outcome of the `check` tool before any change.
    check: Outcome | None
    # What others hand on, a paragraph each.
    notes: Sequence[str] = ()
    # The closing words, if something other than a change is wanted.
    request: str = ""
    # In place of `notes` and `request`, for a model that makes no tool calls.
    plain_notes: Sequence[str] | None = None
    plain_request: str = ""
    # Files that another model picked. Without tools, they are shown only if nothing else is.
    suggested: Sequence[str] = ()

"""What a snapshot is, and what differs between two of them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Snapshot:
    """The ids of three git trees in the store."""

    # The files that git tracks or would offer to track.
    tree: str
    # The ignored files that are stored.
    private: str
    # Everything else, such as permissions and what was left out. `Meta` has the fields.
    meta: str


@dataclass(frozen=True)
class Change:
    """One path that differs: its blob id and git mode (such as "100644") on each side."""

    path: str
    status: Literal["added", "modified", "deleted"]
    before: str | None
    after: str | None
    before_mode: str | None
    after_mode: str | None

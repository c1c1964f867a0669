"""What an import did, and what it left."""

from collections import Counter
from dataclasses import dataclass, field

from korg.ledger.canonical import Json


@dataclass
class Counts:
    # Those that were recognised.
    files: set[str] = field(default_factory=set)
    # The sessions that gained an event.
    sessions: set[str] = field(default_factory=set)
    events: int = 0
    already_recorded: int = 0
    # Records that korg does not understand, by type.
    unknown: Counter[str] = field(default_factory=Counter)
    # By file: half a line, and calls and replies that have not ended. A later import adds them.
    waiting: Counter[str] = field(default_factory=Counter)
    # By file: the reason.
    skipped_files: dict[str, str] = field(default_factory=dict)
    # By korg 0.1 journal: `verified`, `broken` or `absent`.
    chains: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> Json:
        return {
            "sessions": len(self.sessions),
            "events": self.events,
            "skipped": self.unknown.total(),
            "files": len(self.files),
            "unknown": dict(self.unknown),
            "already_recorded": self.already_recorded,
            "waiting": self.waiting.total(),
            "skipped_files": self.skipped_files,
            "chains": self.chains,
        }

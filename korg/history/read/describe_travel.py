"""An action and a detail for each event of time travel. A foreign journal may lack any field."""

from typing import Any

from korg.history import travel
from korg.history.read.entries import Entry
from korg.text import count, some


def describe_travel_event(entry: Entry) -> tuple[str, Any] | None:
    def field(name: str) -> Any:
        return entry.member(entry.event.body, name)

    def listed(name: str) -> list[str]:
        value = entry.read(field(name))
        return list(map(str, value)) if isinstance(value, list) else []

    match entry.event.type:
        case travel.STEP_UNDONE if field("of_session"):
            return "undo", f"of session {field('of_session')}"
        case travel.STEP_UNDONE:
            return "redo" if field("redo") else "undo", f"of {some(listed('undoes'))}"
        case travel.PATHS_RESTORED:
            return "restore", f"{some(listed('paths'))} as at {field('target_seq_id')}"
        case travel.CHECKPOINT_CREATED:
            return "checkpoint", f"{field('name')} at {field('target_seq_id')}"
        case travel.CHECKPOINT_DELETED:
            return "checkpoint deleted", field("name")
        case travel.FORKED:
            return "forked", f"from the parent's event {entry.member(field('parent'), 'seq')}"
        case travel.FORK_CREATED:
            return "fork", f"of event {field('target_seq_id')}"
        case travel.FORK_DISCARDED:
            return "fork discarded", None
        case travel.SNAPSHOTS_DROPPED:
            return "snapshots dropped", f"before event {field('through_seq_id')}"
        case travel.FORGOTTEN:
            versions = count(len(listed("objects") + listed("veiled")), "file version")
            return "forgot", f"{versions}, {count(len(listed('blobs')), 'blob')}"
    return None

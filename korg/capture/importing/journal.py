"""korg 0.1's journals, flat or nested. Every event becomes a call, so none can act as korg's."""

import os
from pathlib import Path
from typing import Any

from korg.agents.identity import fingerprint
from korg.agents.transcripts.parser import Memory, Parser
from korg.agents.transcripts.records import moment
from korg.history.events import AgentToolCall, LedgerCreated
from korg.ledger import values
from korg.ledger.canonical import Json
from korg.ledger.events import Event

_OLD = "korg-0.1"


class OldJournal(Parser):
    name = _OLD
    grows = False

    def __init__(self, path: Path | None, memory: Memory) -> None:
        super().__init__(path, memory)
        self.chain = "absent"
        # korg 0.1 uses a seq again after a rewind, so an event is known by its content.
        self._source_ids: dict[int | None, str] = {}

    @staticmethod
    def recognises(row: Json) -> bool:
        event = Event(row)
        is_event = event.tool is not None or "event_type" in event.body
        return is_event and ("seq_id" in row or "seq" in row) and event.type != LedgerCreated.TYPE

    def read(self, row: Json) -> None:
        if not self.recognises(row):
            self.unknown("not an event")
            return
        event, source_id = Event(row), f"event:{fingerprint(row)}"
        self.name_session_after("journal", row)
        self.time = moment(event.timestamp)
        if event.type == AgentToolCall.TYPE:
            copy = self.record("copy", event.agent or _OLD, source_id, str(event.tool))
            copy.args, copy.result = (_given(event.body.get(key)) for key in ("args", "result"))
            copy.success, copy.duration_ms = event.success, event.body.get("duration_ms", 0)
        else:
            copy = self.record("copy", _OLD, source_id, f"{_OLD}:{event.type}")
            copy.args = {
                k: v for k, v in event.body.items() if k not in ("event_type", "timestamp")
            }
        copy.cause = self._source_ids.get(event.parent)
        copy.tags = {"source_chain": self.chain}
        self._source_ids[event.seq or int(row.get("seq", 0))] = source_id
        self.queue.append(copy)


def _given(value: Any) -> Any:
    """`korg_bridge` stores a float as the ledger does. What only looks like that stays as it is."""
    try:
        return values.decode(value)
    except (ValueError, TypeError, RecursionError):
        return value


def chain_of(path: Path, first: Json) -> str:
    # Hooks load every format, and never need the verifier.
    from korg.ledger.verify import Options, verify_file

    if "entry_hash" not in first:
        return "absent"
    key = os.fsencode(os.environ.get("KORG_LEDGER_HMAC_KEY", "")) or None
    return "verified" if verify_file(path, Options(hmac_key=key)).valid else "broken"

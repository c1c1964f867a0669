"""Wraps drafts in chained envelopes, which wait to be signed and written together."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from korg.errors import KorgError
from korg.ledger import clock, payload
from korg.ledger.blobs import Blobs
from korg.ledger.canonical import ZERO_HASH, Json, canonical, entry_hash
from korg.ledger.events import NO_SESSION, STEP_STARTED, TEXTS, TOOL_CALL, Draft, Event
from korg.ledger.journal import Journal
from korg.ledger.keys import SigningKey
from korg.ledger.redaction import redact
from korg.ledger.secret_values import NO_VALUES, SecretValues
from korg.ledger.texts import conceal
from korg.text import well_formed

_NIL = "00000000-0000-0000-0000-000000000000"
_NODE_ID = 1
_MOST_RECENT = 256
_BLOBS_WORTH_A_THREAD = 16

# Gives the values that must not be in the event of a draft.
SecretsFor = Callable[[Draft], SecretValues]


class Links(NamedTuple):
    """The ledger and the earlier events that a new event names."""

    # The branch of an event that names none.
    folder_id: str
    previous: Event | None
    previous_in_session: Event | None
    parent: Event | None


def seal(
    draft: Draft, body: Json, tags: Json, links: Links, signer: str, texts: list[int] | None = None
) -> tuple[Event, bytes]:
    """The event, which still lacks its `event_sig`, and the bytes to sign for that.

    `body` holds only what `values.encode` gives. `texts` is the offset and size of its texts in
    the file that texts.py keeps.
    """
    now = clock.now()
    previous, in_session = links.previous, links.previous_in_session
    timestamp = draft.timestamp or clock.rfc3339(now)
    envelope = {
        "schema_version": "1.0",
        "seq_id": previous.seq + 1 if previous else 1,
        "metadata": _metadata(draft, body, tags, links, _tick(previous).merge(draft.heard, now)),
        "event": body | {"event_type": draft.type, "timestamp": timestamp},
        "signer": signer,
        "prev_hash": previous.hash if previous else ZERO_HASH,
        "session_prev_hash": in_session.hash if in_session else ZERO_HASH,
    }
    if texts:
        envelope[TEXTS] = texts
    preimage = canonical(envelope, encoded=True)
    envelope["entry_hash"] = entry_hash(preimage)
    # A copy, as orjson's result keeps a buffer of ten times its size.
    return Event(envelope), bytes(memoryview(preimage))


def random_uuid() -> str:
    """A UUID of version 4, in a quarter of the time that `uuid` takes."""
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{'89ab'[int(h[16], 16) % 4]}{h[17:20]}-{h[20:]}"


def _tick(event: Event | None) -> clock.Tick:
    if event is None:
        return clock.Tick()
    emitted = event.metadata["emitted_at"]
    return clock.Tick(emitted["physical"], emitted["logical"])


def _metadata(draft: Draft, body: Json, tags: Json, links: Links, tick: clock.Tick) -> Json:
    event_id, parent = random_uuid(), links.parent
    return {
        "event_id": event_id,
        "correlation_id": _NIL,
        "campaign_id": _NIL,
        "causation_id": parent.metadata["event_id"] if parent else None,
        "root_event_id": parent.metadata["root_event_id"] if parent else event_id,
        "actor_id": well_formed(draft.recorded_by),
        "emitted_at": {"physical": tick.physical, "logical": tick.logical, "actor_id": _NODE_ID},
        "branch_id": draft.branch or links.folder_id,
        "span_id": None,
        "speculative": draft.speculative,
        "retry_count": body.get("retry_count", 0),
        "tier": _tier(draft.type),
        "tags": tags,
        "triggered_by": draft.parent,
    }


def _tier(event_type: str) -> str:
    if event_type in (TOOL_CALL, STEP_STARTED):
        return "Telemetry"
    return "Effect" if event_type.startswith("Effect") else "Governance"


class Recent:
    """The latest events, which new ones link to. It is valid while nobody else writes."""

    def __init__(self, tip: Event | None) -> None:
        self.tip: Event | None = None
        self.by_seq: dict[int, Event] = {}
        self.last_in: dict[str, Event] = {}
        if tip:
            self.add(tip, tip.session)

    def add(self, event: Event, session: str) -> None:
        self.tip = self.by_seq[event.seq] = self.last_in[session] = event

    def bounded(self) -> "Recent":
        return self if len(self.by_seq) <= _MOST_RECENT else Recent(self.tip)


class Batch:
    """Events to append together. Open one with `Ledger.batch`."""

    def __init__(
        self,
        journal: Journal,
        blobs: Blobs,
        key: SigningKey,
        ledger_id: str,
        recent: Recent,
        secrets: SecretsFor | None = None,
        folder_id: str = "",
    ) -> None:
        self.ledger_id, self.recent = ledger_id, recent
        self._folder_id = folder_id or ledger_id
        self.events: list[Event] = []
        self._unsigned: list[tuple[Event, bytes]] = []
        # By hash: the large values of those events.
        self._contents: dict[str, bytes] = {}
        self._blobs = blobs
        self._openings = bytearray()
        self._texts_start = journal.texts.size()
        self._journal, self._key, self._secrets = journal, key, secrets
        # The seq of each session and source id that was looked up or added; None if it is unused.
        self._sources: dict[tuple[str, str], int | None] = {}

    def look_up(self, session: str, source_ids: list[str]) -> None:
        """Ask about many source ids at once, which makes `seq_of` and `add` quicker for them."""
        session, source_ids = well_formed(session), list(map(well_formed, source_ids))
        recorded = self._journal.seqs(session, source_ids)
        for source_id in source_ids:
            self._sources.setdefault((session, source_id), recorded.get(source_id))

    def seq_of(self, session: str, source_id: str) -> int | None:
        if (key := (session, source_id)) not in self._sources:
            key = well_formed(session), well_formed(source_id)
            if key not in self._sources:
                self.look_up(session, [source_id])
        return self._sources[key]

    def event(self, seq: int) -> Event:
        if seq not in self.recent.by_seq:
            self.recent.by_seq[seq] = self._journal.event(seq)
        return self.recent.by_seq[seq]

    def add(self, draft: Draft) -> Event:
        """Redact `draft`, replace its texts with salted hashes, and chain it.

        A repeated source id gives the event that has it.
        """
        if (session := well_formed(draft.session) or NO_SESSION) != draft.session:
            draft = replace(draft, session=session)
        if draft.source_id and (seq := self.seq_of(session, draft.source_id)):
            return self.event(seq)
        in_session = self.recent.last_in.get(session) or self._journal.last(session=session)
        links = Links(self._folder_id, self.recent.tip, in_session, self._parent(draft))
        known = self._secrets(draft) if self._secrets else NO_VALUES
        tags = self._tags(draft, known)
        body, blobs = payload.pack(draft.fields, known)
        stored, openings = conceal(body)
        texts = b"\n".join([b"", *openings])
        place = [self._texts_start + len(self._openings), len(texts)] if texts else None
        event, preimage = seal(draft, stored, tags, links, self._key.public, place)
        # The caller reads the texts themselves. Only the envelope holds their hashes.
        event.body = event.body | body
        self._openings += texts
        self._unsigned.append((event, preimage))
        self.events.append(event)
        self._contents |= blobs
        self.recent.add(event, session)
        if draft.source_id:
            self._sources[session, well_formed(draft.source_id)] = event.seq
        return event

    def finish(self) -> None:
        """Sign the events, and store their texts and blobs durably."""
        if len(self._contents) < _BLOBS_WORTH_A_THREAD:
            self._sign_and_store_texts()
            if self._contents:
                self._blobs.put_all(self._contents)
            return
        from concurrent.futures import ThreadPoolExecutor

        # Signatures and system calls both release the interpreter lock, so they use a core each.
        with ThreadPoolExecutor(1) as pool:
            storing = pool.submit(self._blobs.put_all, self._contents)
            self._sign_and_store_texts()
            storing.result()

    def _sign_and_store_texts(self) -> None:
        if self._openings:
            self._journal.texts.append(bytes(self._openings), meanwhile=self._sign)
        self._sign()

    def _sign(self) -> None:
        while self._unsigned:
            event, preimage = self._unsigned.pop()
            event.envelope["event_sig"] = self._key.sign(preimage)

    def _tags(self, draft: Draft, known: SecretValues) -> Json:
        tags = {}
        for name, value in draft.tags.items():
            if value and name != "source_id":
                tags[well_formed(name)] = well_formed(redact(value, name, set(), known))
        # Events are looked up by their session and source id, so those two are not redacted.
        tags["session"] = draft.session
        if draft.source_id:
            tags["source_id"] = well_formed(self._journal.disguised(draft.source_id))
        if draft.heard:
            tags["worker_clock"] = f"{draft.heard.physical}.{draft.heard.logical}"
        return tags

    def _parent(self, draft: Draft) -> Event | None:
        parent = None if draft.parent is None else self.event(draft.parent)
        if parent and parent.session != draft.session:
            raise KorgError(
                f"Event {parent.seq} belongs to another session, so it cannot be the cause.",
                "Name an earlier event of the same session, or none.",
            )
        return parent

"""Events that are chained, and wait to be signed and written together."""

from dataclasses import replace

from korg.errors import KorgError
from korg.ledger import payload
from korg.ledger.blobs import Blobs
from korg.ledger.envelope import Links, seal
from korg.ledger.events import NO_SESSION, Draft, Event
from korg.ledger.journal import Journal
from korg.ledger.keys import SigningKey
from korg.text import well_formed

_MOST_RECENT = 256
_WORTH_THREADS = 64
_SIGNERS = 2


class Recent:
    """The events that new ones link to. It holds for as long as nobody else writes."""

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
    """Open one with `Ledger.batch`."""

    def __init__(self, journal: Journal, key: SigningKey, ledger_id: str, recent: Recent) -> None:
        self.ledger_id, self.recent = ledger_id, recent
        self.events: list[Event] = []
        self._unsigned: list[tuple[Event, bytes]] = []
        # By hash: the large values of those events.
        self._blobs: dict[str, bytes] = {}
        self._journal, self._key = journal, key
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
        """Redact and chain `draft`. A repeated source id gives the event that has it."""
        if (session := well_formed(draft.session) or NO_SESSION) != draft.session:
            draft = replace(draft, session=session)
        if draft.source_id and (known := self.seq_of(session, draft.source_id)):
            return self.event(known)
        in_session = self.recent.last_in.get(session) or self._journal.last(session=session)
        links = Links(self.ledger_id, self.recent.tip, in_session, self._parent(draft))
        body, blobs = payload.pack(draft.fields)
        event, preimage = seal(draft, body, links, self._key.public)
        self._unsigned.append((event, preimage))
        self.events.append(event)
        self._blobs |= blobs
        self.recent.add(event, session)
        if draft.source_id:
            self._sources[session, well_formed(draft.source_id)] = event.seq
        return event

    def finish(self, blobs: Blobs) -> None:
        """Sign the events, and store their blobs durably."""
        if len(self._unsigned) < _WORTH_THREADS:
            self._sign(self._unsigned)
            if self._blobs:
                blobs.put_all(self._blobs)
            return
        from concurrent.futures import ThreadPoolExecutor

        # Signing needs no interpreter lock, so it goes on while the disk works.
        with ThreadPoolExecutor(_SIGNERS) as pool:
            shares = (self._unsigned[start::_SIGNERS] for start in range(_SIGNERS))
            signing = pool.map(self._sign, shares)
            blobs.put_all(self._blobs)
            list(signing)

    def _sign(self, unsigned: list[tuple[Event, bytes]]) -> None:
        for event, preimage in unsigned:
            event.envelope["event_sig"] = self._key.sign(preimage)

    def _parent(self, draft: Draft) -> Event | None:
        parent = None if draft.parent is None else self.event(draft.parent)
        if parent and parent.session != draft.session:
            raise KorgError(
                f"Event {parent.seq} belongs to another session, so it cannot be the cause.",
                "Name an earlier event of the same session, or none.",
            )
        return parent

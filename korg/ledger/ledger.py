"""A project's ledger: a journal that only grows, its blobs, and its signed head."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from korg.errors import KorgError
from korg.ledger import payload
from korg.ledger.blobs import Blobs
from korg.ledger.canonical import Json, preimage
from korg.ledger.envelope import Links, seal
from korg.ledger.events import FORMAT_VERSION, GAP, LEDGER_CREATED, SIGNER_CHANGED, Draft, Event
from korg.ledger.head import Head
from korg.ledger.journal import DamagedLedger, Journal
from korg.ledger.keys import SigningKey, signature_holds


class Ledger(Journal):
    def __init__(self, folder: Path, key_path: Path) -> None:
        super().__init__(folder)
        self.blobs = Blobs(folder / "blobs")
        self._head_path = folder / "head.json"
        self._key_path = key_path
        self._own_head: Head | None = None

    @cached_property
    def id(self) -> str:
        """Also the id of the branch that is the project's own folder."""
        return str(self.event(1).body["ledger_id"])

    @cached_property
    def _key(self) -> SigningKey:
        return SigningKey.load_or_create(self._key_path)

    def unpack(self, value: Any) -> Any:
        return payload.unpack(value, self.blobs)

    def extent(self) -> tuple[int, Head | ValueError | None]:
        """The file's size and the head at one moment, so that a reader need not stop writers."""
        with self.lock.held():
            size = self.path.stat().st_size if self.path.exists() else 0
            try:
                return size, Head.read(self._head_path)
            except ValueError as error:
                return size, error

    def damage(self) -> str | None:
        """Why no event may be added, if that is so."""
        with self.lock.held():
            return self.progress().damage or self._head_damage(self.last())

    def prepare(self) -> Event:
        """Make the ledger ready for an append, or raise `DamagedLedger`. Returns the last event."""
        with self.lock.held():
            progress, tip = self.progress(), self.last()
            if damage := progress.damage or self._head_damage(tip):
                raise DamagedLedger(self.path, damage)
            # A bad key must stop us before a torn line is moved and left without its note.
            signer = self._key.public
            aside = self.set_aside_torn_line() if progress.size > progress.end else None
            if tip is None:
                fields = {"ledger_id": str(uuid4()), "format_version": FORMAT_VERSION}
                tip = self._append_own(LEDGER_CREATED, fields | {"signer": signer}, None)
            elif not self._head_path.exists() and tip.signer == signer:
                Head.sign(self._key, self.id, tip.seq, tip.hash).write(self._head_path)
            if tip.signer != signer:
                fields = {"previous": tip.signer, "signer": signer}
                tip = self._append_own(SIGNER_CHANGED, fields, tip)
            if aside:
                reason = f"A crash left a torn line, which was moved to {aside.name}."
                tip = self._append_own(GAP, {"reason": reason}, tip)
            return tip

    def append(self, draft: Draft) -> Event:
        """Redact, chain and sign `draft`. On return it is on disk, with the blobs that it names."""
        with self.lock.held():
            tip = self.prepare()
            if draft.source_id and (
                known := self.last(source_id=draft.source_id, session=draft.session)
            ):
                return known
            return self._append(draft, tip)

    def _append_own(self, event_type: str, fields: Json, tip: Event | None) -> Event:
        return self._append(Draft(event_type, fields), tip)

    def _append(self, draft: Draft, tip: Event | None) -> Event:
        parent = None if draft.parent is None else self.event(draft.parent)
        if parent and parent.session != draft.session:
            raise KorgError(
                f"Event {parent.seq} belongs to another session, so it cannot be the cause.",
                "Name an earlier event of the same session, or none.",
            )
        ledger_id = self.id if tip else draft.fields["ledger_id"]
        in_session = (
            tip if tip and tip.session == draft.session else self.last(session=draft.session)
        )
        body = payload.pack(draft.fields, self.blobs)
        event = seal(draft, body, Links(ledger_id, tip, in_session, parent), self._key)
        self.write(event)
        self._own_head = Head.sign(self._key, ledger_id, event.seq, event.hash)
        if tip is None:
            self._own_head.write(self._head_path)
        else:
            # The event is recorded by now, and a head may lag.
            with suppress(OSError):
                self._own_head.write(self._head_path)
        return event

    def _head_damage(self, tip: Event | None) -> str | None:
        """The head vouches for the chain up to its event. Later lines need their own signatures."""
        try:
            head = Head.read(self._head_path)
        except ValueError:
            return "its signed head is unreadable"
        if head is None:
            # A crash can come between the first line and the first head.
            return "its signed head is missing" if tip and tip.seq > 1 else None
        if tip and head == self._own_head and head.entry_hash == tip.hash:
            return None
        named = self.last(through=head.seq)
        if named is None or (named.seq, named.hash) != (head.seq, head.entry_hash):
            return f"it lacks event {head.seq}, which its signed head names"
        if head.ledger_id != self.id or not head.signed_by(named.signer):
            return "its head has a wrong signature"
        signer = named.signer
        for event in self.find(after=head.seq):
            if event.type == SIGNER_CHANGED:
                signer = event.signer
            envelope = event.envelope
            if not signature_holds(signer, envelope.get("event_sig"), preimage(envelope)):
                return f"event {event.seq} has a wrong signature"
        return None

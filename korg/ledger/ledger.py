"""A project's ledger: a journal that only grows, its texts and blobs, and its signed head."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from korg.errors import Refusal
from korg.ledger.batch import Batch, Recent, SecretsFor, random_uuid
from korg.ledger.blobs import Blobs
from korg.ledger.canonical import Json, preimage
from korg.ledger.events import FORMAT_VERSION, GAP, LEDGER_CREATED, SIGNER_CHANGED, Draft, Event
from korg.ledger.head import Head, read_record
from korg.ledger.index import Progress
from korg.ledger.journal import Journal
from korg.ledger.keys import SigningKey, signature_holds
from korg.ledger.lines import DamagedLedger


class _Ready(NamedTuple):
    """A ledger that was fit for an append. While the files still say so, it needs no new check."""

    recent: Recent
    progress: Progress
    head: bytes


class Ledger(Journal):
    def __init__(
        self,
        folder: Path,
        key_path: Path | None,
        secrets: SecretsFor | None = None,
        upgrade: Callable[[], None] = lambda: None,
        folder_id: str = "",
    ) -> None:
        """Without `key_path` it is a copy of someone else's ledger, and refuses every append."""
        self._folder_id = folder_id
        super().__init__(folder, upgrade)
        self.blobs = Blobs(folder / "blobs")
        self._head_path = folder / "head.json"
        self._key_path, self._secrets = key_path, secrets
        self._ready: _Ready | None = None

    @cached_property
    def id(self) -> str:
        """The ledger's id, which is also the `branch_id` of the project's first folder."""
        return str(self.event(1).body["ledger_id"])

    @property
    def folder_id(self) -> str:
        """The `branch_id` of the folder that it was opened for. An event gets it by default."""
        return self._folder_id or self.id

    def folder_of(self, event: Event) -> str:
        """The id of the user's folder that `event` was in. A worker's counts as its run's."""
        if event.speculative:
            event = next(self.find(session=event.session))
        return self.id if event.speculative else event.branch or self.id

    @cached_property
    def _key(self) -> SigningKey:
        assert self._key_path
        return SigningKey.load_or_create(self._key_path)

    def require_own(self) -> None:
        if self._key_path is None:
            name = self.path.parent.name
            raise Refusal(
                f"{name} is a pulled history, and nothing can be recorded in it.",
                f"`korg fork --repo {name} DIR` gives its files a folder and a history of their "
                f"own; `korg sync restore {name}` puts them in yours.",
            )

    def extent(self) -> tuple[int, Head | ValueError | None]:
        """The file's size and the head at one moment, so that a reader need not stop writers."""
        with self.lock.held():
            return self.path.stat().st_size if self.path.exists() else 0, Head.read(self._head_path)

    def damage(self) -> str | None:
        """Why no event may be added, if that is so."""
        with self.lock.held():
            head = Head.read(self._head_path)
            return self.progress().damage or self._head_damage(head, self.last())

    def prepare(self) -> Event:
        """Make the ledger ready for an append, or raise `DamagedLedger`. Returns the last event."""
        with self.lock.held():
            self._ready = self._take_ready()
            assert self._ready.recent.tip
            return self._ready.recent.tip

    def append(self, draft: Draft) -> Event:
        """Redact, chain and sign `draft`. On return it is on disk, with its texts and blobs."""
        with self.batch() as batch:
            return batch.add(draft)

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """Append many events with one sync and one head. The block's end signs and writes them.

        If it raises, none is recorded. A crash can leave the first few. Other writers wait, and
        inside the block nothing may be appended but through the batch.
        """
        with self.lock.held():
            ready = self._take_ready()
            batch = Batch(
                self, self.blobs, self._key, self.id, ready.recent, self._secrets, self._folder_id
            )
            yield batch
            self._ready = (
                self._commit(batch)
                if batch.events
                else ready._replace(recent=batch.recent.bounded())
            )

    def _take_ready(self) -> _Ready:
        """Checks that an append may follow. The caller puts the result back only if it succeeds."""
        self.require_own()
        ready, self._ready = self._ready, None
        if (
            ready
            and ready.head == read_record(self._head_path)
            and self.unchanged_since(ready.progress)
        ):
            return ready
        return self._recover(Head.read(self._head_path))

    def _recover(self, head: Head | ValueError | None) -> _Ready:
        """Check what others wrote, and finish whatever a crash left undone."""
        tip, progress = self.last(), self.progress()
        if damage := progress.damage or self._head_damage(head, tip):
            raise DamagedLedger(self.path, damage)
        signer = self._key.public
        # Named for its place, so that it is still noted after a crash between move and note.
        aside = self.path.with_name(f"torn-after-{tip.seq if tip else 0}")
        if torn := progress.size > progress.end:
            self.set_aside_torn_line(aside)
        if tip is None:
            vars(self).pop("id", None)
            fields = {"ledger_id": random_uuid(), "format_version": FORMAT_VERSION}
            ready = self._append_own(LEDGER_CREATED, fields | {"signer": signer}, None)
        elif tip.signer != signer:
            fields = {"previous": tip.signer, "signer": signer}
            ready = self._append_own(SIGNER_CHANGED, fields, tip)
        else:
            if not (isinstance(head, Head) and head.seq == tip.seq):
                self.sync()
                head = Head.sign(self._key, self.id, tip.seq, tip.hash)
                head.write(self._head_path)
            ready = _Ready(Recent(tip), self.progress() if torn else progress, head.record)
        if aside.exists():
            reason = f"A crash left a torn line, which was moved to {aside.name}."
            ready = self._append_own(GAP, {"reason": reason}, ready.recent.tip)
        return ready

    def _append_own(self, event_type: str, fields: Json, tip: Event | None) -> _Ready:
        ledger_id = self.id if tip else fields["ledger_id"]
        batch = Batch(self, self.blobs, self._key, ledger_id, Recent(tip))
        batch.add(Draft(event_type, fields))
        return self._commit(batch)

    def _commit(self, batch: Batch) -> _Ready:
        """Writes the batch's texts and blobs, then its lines, then the head."""
        batch.finish()
        tip, heads = batch.events[-1], list[Head]()

        def sign_head() -> None:
            heads.append(Head.sign(self._key, batch.ledger_id, tip.seq, tip.hash))

        progress, [head] = self.write(*batch.events, meanwhile=sign_head), heads
        try:
            head.write(self._head_path)
        except OSError:
            # The events are recorded by now. A head may lag, and the next append mends it or fails.
            if tip.seq == 1:
                raise
        return _Ready(batch.recent.bounded(), progress, head.record)

    def _head_damage(self, head: Head | ValueError | None, tip: Event | None) -> str | None:
        """What is wrong with the signed head, or with the signature of an event after it."""
        if isinstance(head, ValueError):
            return "its signed head is unreadable"
        if head is None:
            # A crash can come between the first line and the first head.
            return "its signed head is missing" if tip and tip.seq > 1 else None
        named = tip if tip and tip.seq == head.seq else self.last(through=head.seq)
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

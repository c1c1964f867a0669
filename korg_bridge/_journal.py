"""A journal that is one JSON array. An append replaces the file, and keeps every earlier byte."""

import json
import os
import stat
from codecs import BOM_UTF8
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from textwrap import indent
from uuid import UUID

from korg.durable import Lock, make_folder, replace_file
from korg.errors import KorgError
from korg.ledger.batch import Links, seal
from korg.ledger.canonical import ZERO_HASH, Json, entry_hash, preimage
from korg.ledger.events import SIGNER_CHANGED, TOOL_CALL, Draft, Event
from korg.ledger.keys import SigningKey, key_path, signature_holds
from korg.ledger.reading import MAX_JSON_BYTES, FileEntry, open_contents
from korg.ledger.verify import ChainCheck, Options, Signatures, Verdict

_HMAC_VARIABLE = "KORG_LEDGER_HMAC_KEY"
_NIL = str(UUID(int=0))
_SESSION = "bridge"


class CausalityError(ValueError):
    """`triggered_by` names no earlier event of the journal. Nothing was written."""


class JournalError(OSError):
    """The journal cannot be continued. It was left as it is."""


class ArrayJournal:
    """Checks and appends to a journal file, from any thread or process."""

    # The file as it was last checked, without its closing bracket.
    _unclosed: bytes

    def __init__(self, path: Path, lock_path: Path) -> None:
        self._path = path
        if os.environ.get(_HMAC_VARIABLE):
            raise JournalError(
                f"{_HMAC_VARIABLE} is set, but korg signs events and writes no HMAC journal. "
                "Unset it, and use a new journal."
            )
        make_folder(path.parent)
        lock_path.open("a").close()
        self._lock = Lock(lock_path)
        self._forget()
        self.extent()

    def extent(self) -> tuple[int, int]:
        """The number of events, and the last one's seq."""
        with self._lock.held():
            self._catch_up()
            return len(self._events), self._tip.seq if self._tip else 0

    def append(self, body: Json, cause: int | None) -> int:
        with self._lock.held():
            self._catch_up()
            if cause is not None and cause not in self._events:
                raise CausalityError(f"triggered_by {cause} is not an earlier event of the journal")
            try:
                key = SigningKey.load_or_create(key_path())
            except KorgError as error:
                raise JournalError(f"{error.message} {error.hint}") from None
            previous = self._tip and self._tip.signer
            if previous and previous != key.public:
                self._write(SIGNER_CHANGED, {"previous": previous, "signer": key.public}, None, key)
            return self._write(TOOL_CALL, body, cause, key)

    def _write(self, event_type: str, body: Json, cause: int | None, key: SigningKey) -> int:
        draft = Draft(event_type, body, _SESSION, cause, recorded_by="korg:bridge")
        parent = None if cause is None else self._events[cause]
        links = Links(_NIL, self._tip, self._last_in_session, parent)
        event, signed = seal(draft, body, {"session": _SESSION}, links, key.public)
        event.envelope["event_sig"] = key.sign(signed)
        text = indent(json.dumps(event.envelope, indent=2), "  ").encode()
        unclosed = self._unclosed + (b",\n" if self._tip else b"\n") + text
        data = unclosed + b"\n]\n"
        if len(data) > MAX_JSON_BYTES:
            raise self._refusal(f"it would pass {MAX_JSON_BYTES >> 20} MiB")
        mode = stat.S_IMODE(self._path.stat().st_mode) if self._path.exists() else None
        replace_file(self._path, data)
        if mode is not None:
            self._path.chmod(mode)
        self._unclosed = unclosed
        self._remember(event)
        return event.seq

    def _forget(self) -> None:
        self._unclosed = b"["
        self._events: dict[int, Event] = {}
        self._tip: Event | None = None
        self._last_in_session: Event | None = None

    def _remember(self, event: Event) -> None:
        """Keeps what later events link to. A flat or unchained event lacks some of that."""
        metadata = {
            "event_id": event.metadata.get("event_id"),
            "root_event_id": event.metadata.get("root_event_id", _NIL),
            "emitted_at": event.metadata.get("emitted_at", {"physical": 0, "logical": 0}),
        }
        links = {"seq_id": event.seq, "entry_hash": event.hash or ZERO_HASH, "signer": event.signer}
        self._events[event.seq] = self._tip = Event(links | {"metadata": metadata})
        if event.session == _SESSION:
            self._last_in_session = self._tip

    def _catch_up(self) -> None:
        data = self._path.read_bytes().rstrip() if self._path.exists() else b""
        text = data.removeprefix(BOM_UTF8).lstrip()
        if not text:
            self._forget()
            return
        if not text.startswith(b"["):
            raise self._refusal("it is not a JSON array")
        if not self._take_up_additions(data):
            self._forget()
            for event in self._checked_events():
                self._remember(event)
        self._unclosed = data.removesuffix(b"]").rstrip()

    def _take_up_additions(self, data: bytes) -> bool:
        """Whether the file has only gained sound events, so that the rest needs no second check."""
        if self._tip is None or not data.startswith(self._unclosed):
            return False
        with suppress(ValueError):
            # The zero stands for the events that are known.
            for envelope in json.loads(b"[0 " + data[len(self._unclosed) :])[1:]:
                if not (isinstance(envelope, dict) and _follows(Event(envelope), self._tip)):
                    return False
                self._remember(Event(envelope))
            return True
        return False

    def _checked_events(self) -> list[Event]:
        try:
            with open_contents(self._path) as contents:
                entries = list(contents.entries)
        except KorgError as error:
            raise self._refusal(error.message.removesuffix(".")) from None
        # korg 0.1 began without hashes. The chain of such a journal starts with its first one.
        if chained := list(dropwhile(_is_unchained, entries)):
            verdict = Verdict("journal")
            chain, signatures = ChainCheck(None, verdict), Signatures(Options(), verdict)
            for entry in chained:
                signatures.check(chain.check(entry))
            chain.finish()
            if not verdict.valid:
                keyed = any("HMAC" in note for note in verdict.notes)
                raise self._refusal(
                    "no hash matches, so it is damaged or has an HMAC key, which korg only verifies"
                    if keyed
                    else f"it is damaged at {verdict.errors[0]}"
                )
        events = [Event(entry.event) for entry in entries]
        seqs = [0, *(event.seq for event in events)]
        if seqs != sorted(set(seqs)):
            raise self._refusal("its entries do not have rising seq_ids")
        return events

    def _refusal(self, reason: str) -> JournalError:
        return JournalError(
            f"Cannot continue {self._path}: {reason}. Nothing was changed; use a new journal."
        )


def _is_unchained(entry: FileEntry) -> bool:
    return not (entry.flaw or entry.event.get("entry_hash"))


def _follows(event: Event, tip: Event) -> bool:
    signed = preimage(event.envelope)
    return (
        (event.seq, event.envelope.get("prev_hash")) == (tip.seq + 1, tip.hash)
        and (event.hash, event.signer) == (entry_hash(signed), tip.signer)
        and signature_holds(event.signer, event.envelope.get("event_sig"), signed)
    )

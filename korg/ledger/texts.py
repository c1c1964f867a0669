"""Keeps the free text of events beside the ledger, where one text can be erased.

In the hashed line a text is a reference to its *opening*, the JSON list of a random salt and the
text. The reference is the opening's hash, so once the opening is erased, no guess can be tested.
"""

import hashlib
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from korg.durable import append_unsynced, create_file, sync_data
from korg.ledger.canonical import Json, canonical
from korg.ledger.events import TEXTS, Event
from korg.ledger.untrusted import as_object
from korg.patterns import lazy_regex

# Anything shorter is found in too much that has nothing to do with it, so it stays in the line.
SHORTEST_TEXT = 6
SALTED = "salted:"
# The fields that hold what a person, a model or a command wrote.
TEXT_FIELDS = frozenset(
    {"args", "input", "result", "closing", "reason", "text", "summary", "job", "stop", "check"}
    | {"feedback", "packages", "criteria", "approaches", "approach", "contract", "command"}
    | {"weakened", "model_opinion", "furthest", "caveat", "warnings", "source_refs"}
)
PATH_KEYS = ("path", "file_path")

_SALT_BYTES = 16
_TEXT_START = len('["",') + 2 * _SALT_BYTES
_OUTCOMES = frozenset({"passed", "failed", "unavailable"})
# Under these keys, one word is a name or an id and no text.
_NAMING_KEYS = frozenset({"type", "role", "model", "provider", "event_type", "by", "rewound_by"})
_NAME = lazy_regex(r"[\w:./@-]{1,64}")
_ID_KEYS = frozenset({"tree", "base", "ledger_id", "entry_hash"})
_ID = lazy_regex("[0-9a-f-]{36,64}")
# Any other key may itself be text, or marks a reference or a safe form.
_PLAIN_KEY = lazy_regex("[A-Za-z-][A-Za-z_-]{0,31}|[^_].{0,4}")
_MOST_ITEMS = 16
_NESTED = (dict, list)
_NEVER_TEXT = (int, bool)


def conceal(body: Json) -> tuple[Json, list[bytes]]:
    """A packed body with a reference in place of each text, and the openings of those."""
    openings: list[bytes] = []
    stored = dict(body)
    for name, value in body.items():
        if name in TEXT_FIELDS:
            kept = PATH_KEYS if name in ("args", "input") else ()
            stored[name] = _hide(value, name, openings, kept)
    # A blob's own hash has no salt, so it is a text too.
    stored["payload_refs"] = [
        _commit(blob, openings) if blob["label"].partition(".")[0] in TEXT_FIELDS else blob
        for blob in body["payload_refs"]
    ]
    return stored, openings


def _commit(value: Any, openings: list[bytes]) -> Json:
    opening = canonical([os.urandom(_SALT_BYTES).hex(), value], encoded=True)
    openings.append(opening)
    return {"_ref": SALTED + name_of(opening)}


def _hide(value: Any, key: str, openings: list[bytes], kept: tuple[str, ...] = ()) -> Any:
    # Not a closure: one that calls itself is a cycle, and would hold the texts until a collection.
    if isinstance(value, str):
        return value if _is_structure(key, value) else _commit(value, openings)
    if isinstance(value, list):
        if len(value) > _MOST_ITEMS:
            return _commit(value, openings)
        return [_hide(item, "", openings) for item in value]
    if not isinstance(value, dict) or "_float" in value or "_int" in value:
        return value
    hidden, has_path = dict(value), False
    for path in kept:
        has_path = has_path or isinstance(value.get(path), str)
    if not (has_path or all(map(_PLAIN_KEY.fullmatch, value))):
        return _commit(value, openings)
    for name, item in value.items():
        if type(item) not in _NEVER_TEXT and not (name in kept and isinstance(item, str)):
            hidden[name] = _hide(item, name, openings)
    return hidden


def _is_structure(key: str, text: str) -> bool:
    return (
        (len(text) < SHORTEST_TEXT and len(text.encode()) < SHORTEST_TEXT)
        or text in _OUTCOMES
        or (key in _NAMING_KEYS and _NAME.fullmatch(text) is not None)
        or (key in _ID_KEYS and _ID.fullmatch(text) is not None)
    )


def name_of(opening: bytes) -> str:
    return hashlib.sha256(opening).hexdigest()


def text_in(opening: bytes) -> bytes:
    """The opening's value as JSON, without the salt."""
    return opening[_TEXT_START:-1]


def opened(envelope: Json, openings: Mapping[str, bytes]) -> Event:
    """The event with its texts in place. One that `openings` lacks stays a reference."""
    event = Event(envelope)
    if TEXTS not in envelope:
        return event
    absent: dict[str, str] = {}

    def fill(value: Any, field: str) -> Any:
        if type(value) is list:
            return [fill(item, field) for item in value]
        if type(value) is not dict:
            return value
        if type(reference := value.get("_ref")) is str and reference.startswith(SALTED):
            name = reference.removeprefix(SALTED)
            try:
                _, text = orjson.loads(openings[name])
            except (KeyError, TypeError, ValueError):
                absent[name] = field
                return value
            return text
        return value | {k: fill(v, field) for k, v in value.items() if type(v) in _NESTED}

    nested = (item for item in event.body.items() if type(item[1]) in _NESTED and item[1])
    event.body = event.body | {k: fill(v, k) for k, v in nested if k != "changes"}
    event.outline, event.absent = event.body, absent
    if absent and type(blobs := event.body.get("payload_refs")) is list:
        event.body["payload_refs"] = [b for b in blobs if type(b) is dict and "_ref" not in b]
    return event


class _StoredEvent(Event):
    """An event that hashes and parses its openings only when one of its texts is first used."""

    def __init__(self, envelope: Json, openings: bytes) -> None:
        self.envelope, self._openings = envelope, openings
        self.outline = as_object(envelope.get("event")) or envelope
        self.metadata = as_object(envelope.get("metadata")) or envelope

    @cached_property
    def _opened(self) -> Event:
        return opened(self.envelope, _by_name(self._openings.split(b"\n")))

    @cached_property
    def body(self) -> Json:  # type: ignore[override]
        return self._opened.body

    @cached_property
    def absent(self) -> dict[str, str]:  # type: ignore[override]
        return self._opened.absent

    @property
    def members(self) -> Mapping[str, Any]:
        return _Members(self)


class _Members(Mapping[str, Any]):
    """An event's body. Only a member that may hold a text has the texts put in place."""

    def __init__(self, event: Event) -> None:
        self._event = event

    def __getitem__(self, key: str) -> Any:
        value = self._event.outline[key]
        return self._event.body[key] if type(value) in _NESTED and _has_reference(value) else value

    def __contains__(self, key: object) -> bool:
        return key in self._event.outline

    def __iter__(self) -> Iterator[str]:
        return iter(self._event.outline)

    def __len__(self) -> int:
        return len(self._event.outline)


def _has_reference(value: Any) -> bool:
    try:
        return b'"_ref"' in orjson.dumps(value)
    except TypeError:
        return True


def carried(certificate: Json) -> dict[str, bytes]:
    """The openings that a certificate holds, each under the hash that it really has."""
    texts = certificate.get(TEXTS)
    with suppress(ValueError, RecursionError):
        return _by_name(map(canonical, texts.values() if isinstance(texts, dict) else ()))
    return {}


def place_of(envelope: Json) -> tuple[int, int]:
    """The offset and size of an event's openings in the file of texts."""
    match envelope.get(TEXTS):
        case [int(offset), int(size)] if offset >= 0 and size > 0:
            return offset, size
    return 0, 0


def _by_name(openings: Iterable[bytes]) -> dict[str, bytes]:
    return {name_of(opening): opening for opening in openings if opening.startswith(b"[")}


class Texts:
    """The file of a ledger's openings. Each follows a newline, so a torn one harms no other."""

    def __init__(self, ledger: Path, before_first: Callable[[], None] = lambda: None) -> None:
        self.path = ledger.with_name(f"{ledger.name}.texts")
        self._before_first = before_first

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except FileNotFoundError:
            return 0

    def append(self, data: bytes, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Adds openings durably. Hold the ledger's lock from `size` until here.

        `meanwhile` is called while the disk works.
        """
        try:
            fd = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:
            self._before_first()
            create_file(self.path, b"")
            fd = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        size = os.lseek(fd, 0, os.SEEK_END)
        try:
            append_unsynced(fd, size, data)
            meanwhile()
            sync_data(fd)
        except OSError:
            with suppress(OSError):
                os.ftruncate(fd, size)
            raise
        finally:
            os.close(fd)

    def stored_for(self, envelope: Json) -> bytes:
        return self._read([place_of(envelope)])[0]

    def _read(self, places: list[tuple[int, int]]) -> list[bytes]:
        if not any(size for _, size in places):
            return [b""] * len(places)
        try:
            fd = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return [b""] * len(places)
        try:
            end = os.fstat(fd).st_size
            return [
                os.pread(fd, min(size, end - offset), offset) if size and offset < end else b""
                for offset, size in places
            ]
        finally:
            os.close(fd)

    def of(self, envelope: Json) -> dict[str, bytes]:
        """An event's openings by their hashes, so that a changed one is never taken for it."""
        return _by_name(self.stored_for(envelope).split(b"\n"))

    def event(self, envelope: Json) -> Event:
        return opened(envelope, self.of(envelope))

    def added_to(self, events: list[Event]) -> list[Event]:
        """The events with their texts. The bytes are read here, so later erasing changes none."""
        stored = self._read([place_of(event.envelope) for event in events])
        return [
            _StoredEvent(event.envelope, openings) if TEXTS in event.envelope else event
            for event, openings in zip(events, stored, strict=True)
        ]

    def all(self) -> Iterator[tuple[int, bytes]]:
        """Every opening with its offset, also those that a crash left without an event."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            offset = 0
            for line in file:
                if not line.isspace():
                    yield offset, line.removesuffix(b"\n")
                offset += len(line)

    def erase(self, names: Container[str]) -> None:
        """Overwrites those openings with spaces, which needs no free space. Hold the lock."""
        if found := [(at, len(each)) for at, each in self.all() if name_of(each) in names]:
            with self.path.open("r+b") as file:
                for offset, size in found:
                    file.seek(offset)
                    file.write(b" " * size)
                file.flush()
                sync_data(file.fileno())

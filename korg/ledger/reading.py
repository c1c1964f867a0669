"""Reads events from a file of any shape: JSON Lines, an array, a receipt or a certificate.

A line is parsed quickly where it is beyond doubt, and else with care to say what its flaw is.
"""

import json
import math
import re
import shutil
import tempfile
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice, pairwise, starmap
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, NoReturn

import msgspec
import orjson

from korg.errors import KorgError
from korg.ledger.canonical import MAX_SAFE_INTEGER, SORTED_AND_SAFE, Json
from korg.ledger.untrusted import as_list
from korg.text import one_line

MAX_JSON_BYTES = 128 * 2**20
# Two hashes make an event too long for this many sound ones to fit in a document.
MAX_DOCUMENT_EVENTS = 1_000_000

_LINES_SAMPLED = 8
_USE_LINES = "A journal of any length can be read with one event a line: jq -c '.[]' FILE"

Kind = Literal["journal", "receipt", "korgcert"]
MAX_DEPTH = 128
# What `decode` and `orjson.dumps` raise at a line that they refuse.
REFUSED = (ValueError, TypeError, RecursionError, msgspec.DecodeError)
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class FileEntry(NamedTuple):
    """One line or item of a file. `event` is empty if no object could be read there."""

    place: str
    event: Json
    flaw: str | None


@dataclass(frozen=True)
class FileContents:
    """A file's entries. `envelope` is what a receipt or certificate holds beside them."""

    kind: Kind
    entries: Iterable[FileEntry]
    envelope: Json
    # The open file, if it has one event a line.
    line_file: IO[bytes] | None = None


def read_events(path: Path) -> Iterator[Json]:
    """The events of a file in order, unverified. Stops with an error at a malformed one."""
    with open_contents(path) as contents:
        yield from sound_events(contents, path)


def sound_events(contents: FileContents, path: Path) -> Iterator[Json]:
    for place, event, flaw in contents.entries:
        if flaw:
            raise KorgError(f"Cannot read {place} of {path}: {flaw}.")
        yield event


@contextmanager
def open_contents(path: Path) -> Iterator[FileContents]:
    """Opens a file of events. JSON Lines are streamed, and any other file is read whole."""
    with _open_seekable(path) as file:
        holds_lines = _holds_lines(file)
        file.seek(0)
        if holds_lines:
            yield FileContents("journal", starmap(line_entry, read_lines(file)), {}, file)
        else:
            yield _document_contents(_read_document(file, path))


def read_lines(
    file: IO[bytes], size: float = math.inf, first: int = 1
) -> Iterator[tuple[int, bytes]]:
    """The lines within the next `size` bytes that are not blank, with their numbers."""
    for number in count(first):
        line = file.readline(int(min(size, MAX_JSON_BYTES + 1)))
        if not line:
            return
        if len(line) > MAX_JSON_BYTES:
            raise _too_large(f"Line {number}")
        size -= len(line)
        if line.removeprefix(BOM_UTF8).strip():
            yield number, line


def line_entry(number: int, line: bytes) -> FileEntry:
    place = f"line {number}"
    if (event := flawless_event(line)) is not None:
        return FileEntry(place, event, None)
    try:
        return _entry(place, parse(line.rstrip(b"\r\n")))
    except json.JSONDecodeError as error:
        return FileEntry(place, {}, f"not JSON ({error.msg}: column {error.colno})")
    except ValueError as error:
        return FileEntry(place, {}, str(error))


def _entry(place: str, value: object) -> FileEntry:
    if isinstance(value, dict):
        return FileEntry(place, value, find_flaw(value))
    return FileEntry(place, {}, "not a JSON object")


@contextmanager
def _open_seekable(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def _holds_lines(file: IO[bytes]) -> bool:
    """Whether the file is JSON Lines, even if its first lines are damaged.

    In a document of several lines, a line that is a whole object is never the first, the last,
    or next to another such line.
    """
    whole = [bool(line_entry(*line).event) for line in islice(read_lines(file), _LINES_SAMPLED)]
    at_end = len(whole) < _LINES_SAMPLED
    return len(whole) != 1 and any(a and b for a, b in pairwise([True, *whole, at_end]))


def _read_document(file: IO[bytes], path: Path) -> Json | list[Any]:
    data = file.read(MAX_JSON_BYTES + 1)
    if len(data) > MAX_JSON_BYTES:
        raise _too_large(f"{path} is not JSON Lines, and")
    hint = "korg reads UTF-8 files with one event a line, one JSON array, a receipt or certificate."
    try:
        document = parse(data)
    except json.JSONDecodeError as error:
        raise KorgError(f"{path} is not JSON ({error}).", hint) from None
    except ValueError as error:
        raise KorgError(f"{path} is {error}.", hint) from None
    if not isinstance(document, dict | list):
        raise KorgError(f"{path} holds neither a JSON object nor an array.", hint)
    return document


def _document_contents(document: Json | list[Any]) -> FileContents:
    if isinstance(document, list):
        return FileContents("journal", _array_entries(document), {})
    kind = _kind(document)
    if kind == "journal":
        return FileContents(kind, _array_entries([document]), {})
    events = document.pop("events", None)
    return FileContents(kind, _array_entries(as_list(events)), document)


def _array_entries(values: list[Any]) -> list[FileEntry]:
    if len(values) > MAX_DOCUMENT_EVENTS:
        raise KorgError(
            f"The file lists more than {MAX_DOCUMENT_EVENTS:,} events, the limit for one document.",
            _USE_LINES,
        )
    return [_entry(f"event {number}", value) for number, value in enumerate(values, 1)]


def _kind(document: Json) -> Kind:
    schema = document.get("schema")
    if isinstance(schema, str) and schema.startswith("korgex-receipt"):
        return "receipt"
    # An edit to `schema` must not turn a certificate into a receipt, whose seal nobody checks.
    if schema == "korgcert@v1" or {"seal", "events"} <= document.keys():
        return "korgcert"
    return "receipt" if "events" in document else "journal"


def _too_large(what: str) -> KorgError:
    return KorgError(f"{what} is larger than {MAX_JSON_BYTES // 2**20} MiB.", _USE_LINES)


def _refuse_float(text: str) -> NoReturn:
    raise ValueError(text)


# Not orjson's parser, which cannot report a float, and turns a large integer into one.
decode = msgspec.json.Decoder(dict, float_hook=_refuse_float).decode


def flawless_event(line: bytes) -> Json | None:
    """The line's object, if it is certain to have no flaw."""
    try:
        event = decode(line)
        compact = orjson.dumps(event, option=SORTED_AND_SAFE)
    except REFUSED:
        return None
    return event if is_flawless(line.rstrip(), compact) else None


def is_flawless(line: bytes, compact: bytes, keys_cut: int = 0, bytes_cut: int = 0) -> bool:
    """Whether `line` is certain to repeat no key and to nest no deeper than allowed.

    `compact` is its object as orjson writes it, less some members that took at least `bytes_cut`.
    """
    size = len(compact)
    # Nothing nests deeper than it has brackets. `replace` counts twice as fast as `count`.
    if size - len(compact.replace(b"{", b"").replace(b"[", b"")) > MAX_DEPTH:
        return False
    # No spelling is shorter than orjson's, so a line of that length has no room for another key.
    if len(line) == size + bytes_cut:
        return True
    # A repeated key is dropped with its colon, and only an escaped colon could make up for that.
    colons = compact.count(b":") + keys_cut
    return line.count(b":") == colons and not _ESCAPED_COLON.search(line)


def find_flaw(value: object, depth: int = 1) -> str | None:
    """Why parsed JSON has no canonical form that all readers agree on, if it has none."""
    if isinstance(value, str):
        return None
    if isinstance(value, int):
        return "an integer is outside ±(2^53-1)" if abs(value) > MAX_SAFE_INTEGER else None
    if isinstance(value, float):
        return None if math.isfinite(value) else "a number is NaN, infinite or too large"
    if isinstance(value, _RepeatedKey):
        return f'the key "{one_line(value.key, 40)}" appears twice in one object'
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            return _TOO_DEEP
        for child in value.values() if isinstance(value, dict) else value:
            if flaw := find_flaw(child, depth + 1):
                return flaw
    return None


class _RepeatedKey(Json):
    """An object that gave `key` twice. Parsing goes on, so that the event can be named."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) == len(pairs):
        return value
    repeated = _RepeatedKey(value)
    repeated.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return repeated


def _integer(digits: str) -> float:
    # `int` refuses thousands of digits, which would hide the event that holds them.
    return int(digits) if len(digits) < 100 else math.inf


_decode_carefully = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer).decode


def parse(data: bytes) -> object:
    """Parses JSON or raises ValueError. The result may still have a flaw for `find_flaw`."""
    try:
        return _decode_carefully(data.removeprefix(BOM_UTF8).decode())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None

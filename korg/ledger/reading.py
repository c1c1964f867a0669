"""Reads events from a file of any shape: JSON Lines, an array, a receipt or a certificate."""

import json
import math
import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice, pairwise
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.parsing import find_flaw, flawless_event, parse
from korg.ledger.untrusted import as_list

MAX_JSON_BYTES = 128 * 2**20
# Two hashes make an event too long for this many sound ones to fit in a document.
MAX_DOCUMENT_EVENTS = 1_000_000

_LINES_SAMPLED = 8
_USE_LINES = "A journal of any length can be read with one event a line: jq -c '.[]' FILE"

Kind = Literal["journal", "receipt", "korgcert"]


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
            yield FileContents(
                "journal", (line_entry(*line) for line in read_lines(file)), {}, file
            )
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

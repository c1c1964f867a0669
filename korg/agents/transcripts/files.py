"""Source files as rows. They are only ever opened for reading."""

import os
import sys
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, cast

import msgspec

from korg.agents.transcripts.records import parsed_object
from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.reading import MAX_JSON_BYTES, open_contents
from korg.ledger.untrusted import as_object
from korg.spelling import real_path

_ROWS_SAMPLED = 50
_DECODER = msgspec.json.Decoder(dict)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Unreadable(KorgError):
    """A source that is skipped. The message is the reason, and follows the file's name."""


class Line(NamedTuple):
    offset: int
    data: bytes
    # None if the line is not a JSON object.
    row: Json | None


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from None
    with file, unpacked(file) as plain:
        yield plain


@contextmanager
def unpacked(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if not file.peek(4).startswith(_ZSTD_MAGIC):  # type: ignore[attr-defined]
        yield file
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(file) as plain:
            yield cast(IO[bytes], plain)
    except (zstd.ZstdError, EOFError) as error:
        raise Unreadable(f"its compressed data is damaged ({error})") from None


def lines_of(file: IO[bytes], offset: int = 0) -> Iterator[Line]:
    """The lines that are not blank. Only `\\n` ends one: other line breaks occur inside strings."""
    while data := file.readline(MAX_JSON_BYTES + 1):
        if len(data) > MAX_JSON_BYTES:
            raise Unreadable(f"it has a line of more than {MAX_JSON_BYTES // 2**20} MiB")
        if text := data.removeprefix(BOM_UTF8).strip():
            yield Line(offset, data, _row(text))
        offset += len(data)


def rows_of(path: Path) -> Iterator[Json]:
    with opened(path) as file:
        yield from (line.row for line in lines_of(file) if line.row is not None)


@contextmanager
def document(lines: Iterable[Line]) -> Iterator[tuple[Path, Iterator[Line]]]:
    """A plain copy, which cannot change while it is read twice, and a line for each of its rows."""
    with tempfile.NamedTemporaryFile(prefix="korg-import-") as copy, ExitStack() as stack:
        copy.writelines(line.data for line in lines)
        copy.flush()
        try:
            entries = stack.enter_context(open_contents(Path(copy.name))).entries
        except KorgError as error:
            raise Unreadable(error.message.replace(copy.name, "it").rstrip(".")) from None
        yield Path(copy.name), (Line(0, b"\n", entry.event or None) for entry in entries)


def _row(text: bytes) -> Json | None:
    try:
        try:
            return _DECODER.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            # Clients also write NaN, half an emoji, and bytes that are not UTF-8.
            return parsed_object(text.decode(errors="surrogateescape"))
    except RecursionError:
        return None


def first_text(path: Path, name: str, inside: str | None = None) -> str | None:
    """The first text called `name` in a file's opening rows, or in their member `inside`."""
    with suppress(Unreadable):
        for row in islice(rows_of(path), _ROWS_SAMPLED):
            fields = as_object(row.get(inside, row) if inside else row)
            if isinstance(value := fields.get(name), str):
                return value
    return None


def sub_agent_notes(transcript: Path | None) -> Json:
    """What a client notes in a `.meta.json` beside a sub-agent's transcript."""
    with suppress(OSError):
        notes = transcript.with_suffix(".meta.json").read_bytes() if transcript else b""
        return parsed_object(notes) or {}
    return {}


def is_in_project(folder: str | None, root: Path) -> bool:
    """Whether `folder` lies in `root`. A repository inside `root` is a project of its own."""
    if not folder or not os.path.isabs(folder) or "\0" in folder:
        return False
    real = real_path(folder)
    below = (part for part in (real, *real.parents) if root in part.parents)
    return real.is_relative_to(root) and not any(os.path.exists(part / ".git") for part in below)

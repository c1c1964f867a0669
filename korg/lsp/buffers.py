"""The text that an editor holds, and how its lines match those of the file on disk."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from pygls.workspace import TextDocument

from korg.history.read import kept_lines, plain
from korg.spelling import real_path


class Buffer(TextDocument):
    """A document that is open in the editor."""

    # Whether it differed from its file when it last changed. The protocol has no such flag, and a
    # buffer that only lags behind its file holds nothing unsaved.
    edited = False

    @property
    def lines(self) -> Sequence[str]:
        """pygls also splits at form feeds and U+2028, which the protocol does not."""
        return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", self.source)

    @property
    def file(self) -> Path | None:
        return path_of(self.uri)

    def differs_from_file(self) -> bool:
        path = self.file
        return bool(path and _comparable(self.source) != _comparable(decoded(read(path))))

    def is_unsaved(self) -> bool:
        return self.edited and self.differs_from_file()


def path_of(uri: str) -> Path | None:
    """The real path of a local file."""
    parts = urlsplit(uri)
    name = os.fsdecode(unquote_to_bytes(parts.path))
    is_local = parts.scheme == "file" and parts.netloc in ("", "localhost")
    return real_path(name) if is_local and "\0" not in name else None


def read(path: Path) -> bytes:
    """The file's bytes, or none if it is missing, unreadable or not a regular file."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def decoded(data: bytes) -> str:
    """The text that an editor most likely shows for `data`."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


@lru_cache(maxsize=16)
def lines_in_file(text: str, data: bytes) -> list[int | None]:
    """For each line of the editor's `text`, its index in the file, or None if it was typed."""
    saved = plain(decoded(data).encode())
    # A lone carriage return ends a line in the protocol, and not in blame.
    lines = enumerate(saved.split(b"\n")[:-1])
    indexes = [index for index, line in lines for _ in range(line.count(b"\r") + 1)]
    kept = kept_lines(saved.replace(b"\r", b"\n"), _comparable(text))
    return [None if at is None else indexes[at] for at in kept]


def _comparable(text: str) -> bytes:
    """The text without what editors change as they load a file: a BOM and the line ends."""
    data = plain(text.encode(errors="surrogatepass")).replace(b"\r", b"\n")
    return b"" if data == b"\n" else data

"""The proxy's own copy of a body: decompressed, bounded, and cut into JSON documents."""

import zlib
from collections.abc import Callable, Iterator
from typing import IO, cast

import brotli
import zstandard

from korg.capture.proxy.dialects.shapes import as_object
from korg.ledger.canonical import Json

MAX_BYTES = 64 * 2**20


class Unreadable(Exception):
    """Its message quotes nothing of the traffic, so it is safe to record."""


class Copy:
    """Stops decompressing at the limit, so that a small body cannot fill the memory."""

    def __init__(self, encoding: str) -> None:
        self.data = bytearray()
        self._room = MAX_BYTES
        self.feed = self._decoder(encoding.strip().lower())

    def write(self, decoded: bytes) -> int:
        self._room -= len(decoded)
        if self._room < 0:
            raise Unreadable(f"it is over {MAX_BYTES // 2**20} MiB")
        self.data += decoded
        return len(decoded)

    def _decoder(self, encoding: str) -> Callable[[bytes], object]:
        match encoding:
            case "" | "identity":
                return self.write
            case "gzip" | "deflate":
                # Takes the header of either.
                inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                return lambda raw: self.write(inflater.decompress(raw, self._room + 1))
            case "br":
                unpacker = brotli.Decompressor()
                return lambda raw: self.write(
                    unpacker.process(raw, output_buffer_limit=self._room + 1)
                )
            case "zstd":
                return zstandard.ZstdDecompressor().stream_writer(cast(IO[bytes], self)).write
        raise Unreadable("its Content-Encoding is unknown")


class Documents:
    """Gives each document with the chunk that ends it, before a client could act on it."""

    def __init__(self, encoding: str, content_type: str) -> None:
        self._copy = Copy(encoding)
        self._by_line = "json" not in content_type or "ndjson" in content_type
        # Nothing follows but the body's end.
        self.is_done = False

    def feed(self, raw: bytes) -> Iterator[Json]:
        self._copy.feed(raw)
        rest = self._copy.data
        if self._by_line and b"\n" in rest:
            *lines, rest[:] = rest.split(b"\n")
            for line in lines:
                yield from self._line(line.removeprefix(b"data:").strip())
        if rest[-64:].rstrip().endswith(b"}") and (last := as_object(rest.removeprefix(b"data:"))):
            rest.clear()
            self.is_done = self.is_done or not self._by_line
            yield last

    def _line(self, line: bytearray) -> Iterator[Json]:
        if line == b"[DONE]":
            self.is_done = True
        elif line.startswith(b"{"):
            if (document := as_object(line)) is None:
                raise Unreadable("one of its events is not JSON")
            yield document

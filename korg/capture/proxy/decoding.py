"""The proxy's own copy of a body: decompressed, bounded, and cut into JSON documents."""

import sys
import zlib
from collections.abc import Callable, Iterator

import brotli

from korg.agents.transcripts.records import parsed_object
from korg.ledger.canonical import Json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 64 * 2**20


class Unreadable(Exception):
    """Its message quotes nothing of the traffic, so it is safe to record."""


class Copy:
    """Stops decompressing at the limit, so that a small body cannot fill the memory."""

    def __init__(self, encoding: str) -> None:
        self.data = bytearray()
        self._room = MAX_BYTES
        self.feed = self._decoder(encoding.strip().lower())

    def _keep(self, decoded: bytes) -> None:
        self._room -= len(decoded)
        if self._room < 0:
            raise Unreadable(f"it is over {MAX_BYTES // 2**20} MiB")
        self.data += decoded

    def _decoder(self, encoding: str) -> Callable[[bytes], None]:
        match encoding:
            case "" | "identity":
                return self._keep
            case "gzip" | "deflate":
                # Takes the header of either.
                inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                return lambda raw: self._keep(inflater.decompress(raw, self._room + 1))
            case "br":
                unpacker = brotli.Decompressor()
                return lambda raw: self._keep(
                    unpacker.process(raw, output_buffer_limit=self._room + 1)
                )
            case "zstd":
                self._frame = zstd.ZstdDecompressor()
                return self._frames
        raise Unreadable("its Content-Encoding is unknown")

    def _frames(self, raw: bytes) -> None:
        while raw:
            self._keep(self._frame.decompress(raw, self._room + 1))
            raw = self._frame.unused_data
            if self._frame.eof:
                self._frame = zstd.ZstdDecompressor()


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
        if rest[-64:].rstrip().endswith(b"}") and (
            last := parsed_object(rest.removeprefix(b"data:"))
        ):
            rest.clear()
            self.is_done = self.is_done or not self._by_line
            yield last

    def _line(self, line: bytearray) -> Iterator[Json]:
        if line == b"[DONE]":
            self.is_done = True
        elif line.startswith(b"{"):
            if (document := parsed_object(line)) is None:
                raise Unreadable("one of its events is not JSON")
            yield document

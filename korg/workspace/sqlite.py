"""Works out a SQLite database's committed state from its files (sqlite.org/fileformat2.html).

The result is the file that SQLite itself would leave after a checkpoint or a rollback, so
neither of those changes what a snapshot holds.
"""

import os
import struct
from typing import IO

MAGIC = b"SQLite format 3\0"
SIDECARS = "-wal", "-journal", "-shm"

_WAL_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}
WAL_HEADER = 32
_FRAME_HEADER = 24
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_LARGEST_PAGE = 1 << 16
_WORD = 0xFFFFFFFF


def database_of(path: str) -> str:
    """The database that `path` would belong to, going by its name, or else `path` itself."""
    return (path.endswith(SIDECARS) and path.rpartition("-")[0].rstrip("/")) or path


def commit(database: IO[bytes], wal: IO[bytes], journal: IO[bytes]) -> None:
    """Takes the journal's open transaction out of a copy, and puts the log's finished ones in."""
    # The header writes the largest page size as 1.
    size = int.from_bytes(_read(database, 16, 2))
    size = _LARGEST_PAGE if size == 1 else size
    if size < 512 or size % 512:
        return
    for source, find in ((journal, _rolled_back), (wal, _logged)):
        count, pages = find(source, size)
        # SQLite too takes a size that its files cannot account for as damage.
        if count and count * size <= sum(map(_length, (database, wal, journal))) + _LARGEST_PAGE:
            if _length(database) < count * size:
                database.seek(count * size - 1)
                database.write(b"\0")
            database.truncate(count * size)
            for number, at in pages.items():
                if 0 < number <= count:
                    database.seek((number - 1) * size)
                    database.write(_read(source, at, size))


def _read(file: IO[bytes], at: int, length: int) -> bytes:
    file.seek(at)
    return file.read(length)


def _length(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def _logged(wal: IO[bytes], size: int) -> tuple[int, dict[int, int]]:
    """The number of pages after the log's last whole transaction, and where it has each page."""
    header = _read(wal, 0, WAL_HEADER)
    order = _WAL_ORDERS.get(header[:4])
    if not order or len(header) < WAL_HEADER or int.from_bytes(header[8:12]) != size:
        return 0, {}
    count, pages, pending = 0, dict[int, int](), {}
    checksum = _checksum(order, header[:24], (0, 0))
    for at in range(WAL_HEADER, _length(wal) - _FRAME_HEADER - size + 1, _FRAME_HEADER + size):
        frame = _read(wal, at, _FRAME_HEADER + size)
        number, committed, salt, *stated = struct.unpack_from(">II8sII", frame)
        checksum = _checksum(order, frame[:8] + frame[_FRAME_HEADER:], checksum)
        if salt != header[16:24] or checksum != tuple(stated):
            break
        pending[number] = at + _FRAME_HEADER
        if committed:
            pages |= pending
            count, pending = committed, {}
    return count, pages


def _checksum(order: str, data: bytes, start: tuple[int, int]) -> tuple[int, int]:
    first, second = start
    for a, b in struct.iter_unpack(order + "II", data):
        first = (first + a + second) & _WORD
        second = (second + b + first) & _WORD
    return first, second


def _rolled_back(journal: IO[bytes], size: int) -> tuple[int, dict[int, int]]:
    """The number of pages before the journal's transaction, and where it has each as it was."""
    header, length = _read(journal, 0, 28), _length(journal)
    if not header.startswith(_JOURNAL_MAGIC) or length < 28:
        return 0, {}
    count, sector, page_size = struct.unpack_from(">III", header, 16)
    if page_size != size or sector < 32:
        return 0, {}
    pages: dict[int, int] = {}
    at = 0
    while (header := _read(journal, at, 16)).startswith(_JOURNAL_MAGIC) and at + sector <= length:
        records, nonce = struct.unpack_from(">II", header, 8)
        at += sector
        for _ in range(min(records, (length - at) // (size + 8))):
            record = _read(journal, at, size + 8)
            page, stated = record[4:-4], int.from_bytes(record[-4:])
            if stated != (nonce + sum(page[size - 200 : 0 : -200])) & _WORD:
                return count, pages
            pages.setdefault(int.from_bytes(record[:4]), at + 4)
            at += size + 8
        at += -at % sector
    return count, pages

"""Works out a SQLite database's committed state from its files (sqlite.org/fileformat2.html).

The result is the file that SQLite itself would leave after a checkpoint or a rollback, so
neither of those changes what a snapshot holds.
"""

import struct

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


def committed(database: bytes, wal: bytes, journal: bytes) -> bytes:
    """`database` without the journal's open transaction, and with the log's finished ones."""
    # The header writes the largest page size as 1.
    size = int.from_bytes(database[16:18])
    size = _LARGEST_PAGE if size == 1 else size
    if size < 512 or size % 512:
        return database
    for count, pages in (_rolled_back(journal, size), _logged(wal, size)):
        # SQLite too takes a size that its files cannot account for as damage.
        if count and count * size <= len(database) + len(wal) + len(journal) + _LARGEST_PAGE:
            image = bytearray(database[: count * size].ljust(count * size, b"\0"))
            for number, page in pages.items():
                if 0 < number <= count:
                    image[(number - 1) * size : number * size] = page
            database = bytes(image)
    return database


def _logged(wal: bytes, size: int) -> tuple[int, dict[int, bytes]]:
    """The number of pages after the log's last whole transaction, and the pages written."""
    order = _WAL_ORDERS.get(wal[:4])
    if not order or len(wal) < WAL_HEADER or int.from_bytes(wal[8:12]) != size:
        return 0, {}
    count, pages, pending = 0, dict[int, bytes](), {}
    checksum = _checksum(order, wal[:24], (0, 0))
    for at in range(WAL_HEADER, len(wal) - _FRAME_HEADER - size + 1, _FRAME_HEADER + size):
        number, commit, salt, *stated = struct.unpack_from(">II8sII", wal, at)
        page = wal[at + _FRAME_HEADER : at + _FRAME_HEADER + size]
        checksum = _checksum(order, wal[at : at + 8] + page, checksum)
        if salt != wal[16:24] or checksum != tuple(stated):
            break
        pending[number] = page
        if commit:
            pages |= pending
            count, pending = commit, {}
    return count, pages


def _checksum(order: str, data: bytes, start: tuple[int, int]) -> tuple[int, int]:
    first, second = start
    for a, b in struct.iter_unpack(order + "II", data):
        first = (first + a + second) & _WORD
        second = (second + b + first) & _WORD
    return first, second


def _rolled_back(journal: bytes, size: int) -> tuple[int, dict[int, bytes]]:
    """The number of pages before the journal's transaction, and those pages as they were."""
    if not journal.startswith(_JOURNAL_MAGIC) or len(journal) < 28:
        return 0, {}
    count, sector, page_size = struct.unpack_from(">III", journal, 16)
    if page_size != size or sector < 32:
        return 0, {}
    pages: dict[int, bytes] = {}
    at = 0
    while journal.startswith(_JOURNAL_MAGIC, at) and at + sector <= len(journal):
        records, nonce = struct.unpack_from(">II", journal, at + 8)
        at += sector
        for _ in range(min(records, (len(journal) - at) // (size + 8))):
            page = journal[at + 4 : at + 4 + size]
            stated = int.from_bytes(journal[at + 4 + size : at + 8 + size])
            if stated != (nonce + sum(page[size - 200 : 0 : -200])) & _WORD:
                return count, pages
            pages.setdefault(int.from_bytes(journal[at : at + 4]), page)
            at += size + 8
        at += -at % sector
    return count, pages

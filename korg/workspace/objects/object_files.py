"""The files that hold a store's objects, and which objects each of them holds."""

import hashlib
import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LOOSE = re.compile("[0-9a-f]{2}/[0-9a-f]{38}")
_IDS_START = 8 + 256 * 4


class Holding(NamedTuple):
    """A loose object or a pack. `oids` are in the order in which they are stored."""

    path: str
    oids: tuple[str, ...]
    size: int

    @property
    def is_pack(self) -> bool:
        return self.path.endswith(".pack")

    def files(self) -> list[str]:
        """A pack comes before its index, which is harmless alone."""
        return [self.path, f"{self.path[:-5]}.idx"] if self.is_pack else [self.path]

    def remove(self) -> None:
        for path in self.files():
            with suppress(FileNotFoundError):
                os.unlink(path)


def holdings(objects: Path) -> tuple[list[Holding], list[str]]:
    """Also the names of the packs whose index is missing or damaged."""
    found, unreadable = [], []
    for folder in os.listdir(objects):
        with suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(objects / folder)):
                with suppress(FileNotFoundError):
                    if _LOOSE.fullmatch(f"{folder}/{entry.name}"):
                        oids = (folder + entry.name,)
                        found.append(Holding(entry.path, oids, entry.stat().st_size))
                    elif folder == "pack" and entry.name.endswith(".pack"):
                        if listed := _listed(Path(entry.path).with_suffix(".idx")):
                            found.append(Holding(entry.path, listed, entry.stat().st_size))
                        elif os.path.exists(entry.path):
                            unreadable.append(entry.name)
    return found, unreadable


def _listed(index: Path) -> tuple[str, ...]:
    try:
        data = index.read_bytes()
    except FileNotFoundError:
        return ()
    if data[:8] != b"\xfftOc\0\0\0\2" or hashlib.sha1(data[:-20]).digest() != data[-20:]:
        return ()
    (count,) = struct.unpack_from(">I", data, _IDS_START - 4)
    ids = data[_IDS_START : _IDS_START + 20 * count].hex()
    offsets = struct.unpack_from(f">{count}I", data, _IDS_START + 24 * count)
    return tuple(ids[40 * n : 40 * n + 40] for n in sorted(range(count), key=offsets.__getitem__))

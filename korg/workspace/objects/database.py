"""Lists the files that hold objects, and reads each object checked against its id.

Objects that `korg forget` erased or a push withheld are marked, to tell them from damage.
"""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from korg.durable import create_file, replace_files
from korg.errors import KorgError
from korg.workspace.objects.formats import PACK_TYPES, Kind, object_id

if TYPE_CHECKING:
    import pygit2

_ID = re.compile("[0-9a-f]{40}")
_KINDS: dict[bytes | int, Kind] = {
    key: kind for kind, number in PACK_TYPES.items() for key in (kind.encode(), number)
}
_LOOSE = re.compile("[0-9a-f]{2}/[0-9a-f]{38}")
_IDS_START = 8 + 256 * 4


class BadObject(KorgError):
    """An object is missing from the store, or is not what its id says."""

    def __init__(self, oid: str, problem: str, hint: str | None = None) -> None:
        super().__init__(
            f"Object {oid} in the snapshot store {problem}.",
            hint or "Choose another step, or bring the store back from a backup.",
        )


class Reader:
    """Reads loose objects, and the packs that were there when it first needed one."""

    def __init__(self, objects: Path) -> None:
        self._objects = str(objects)

    def has(self, oid: str) -> bool:
        if os.path.exists(self.loose_path(oid)):
            return True
        import pygit2

        with suppress(OSError, pygit2.GitError):
            return self._packs.exists(oid)
        return False

    def load(self, oid: str) -> tuple[Kind, bytes]:
        if not _ID.fullmatch(oid):
            raise BadObject(repr(oid), "is missing")
        try:
            # Loose first: that is where the good copy of a damaged object goes.
            with open(self.loose_path(oid), "rb") as file:
                head, _, data = zlib.decompress(file.read()).partition(b"\0")
            kind = _KINDS.get(head.partition(b" ")[0])
        except FileNotFoundError:
            number, data = self._read_packed(oid)
            kind = _KINDS.get(number)
        except (OSError, zlib.error) as error:
            raise BadObject(oid, f"is damaged ({error})") from error
        if kind is None or object_id(kind, data) != oid:
            raise BadObject(oid, "is damaged")
        return kind, data

    def loose_path(self, oid: str) -> str:
        return f"{self._objects}/{oid[:2]}/{oid[2:]}"

    def _read_packed(self, oid: str) -> tuple[int, bytes]:
        import pygit2

        try:
            return self._packs.read(oid)
        except KeyError as error:
            raise BadObject(oid, "is missing") from error
        except (OSError, ValueError, MemoryError, pygit2.GitError) as error:
            raise BadObject(oid, f"is damaged ({error})") from error

    @cached_property
    def _packs(self) -> "pygit2.OdbBackendPack":
        import pygit2

        return pygit2.OdbBackendPack(self._objects)


class ObjectFile(NamedTuple):
    """A loose object or a pack. `oids` are in the order in which they are stored."""

    path: str
    oids: tuple[str, ...]
    size: int

    @property
    def is_pack(self) -> bool:
        return self.path.endswith(".pack")

    def files(self) -> list[str]:
        """The paths to delete. A pack comes before its index, which is harmless alone."""
        return [self.path, f"{self.path[:-5]}.idx"] if self.is_pack else [self.path]


def object_files(objects: Path) -> tuple[list[ObjectFile], list[str]]:
    """The loose objects and packs, and the names of packs whose index is missing or damaged."""
    found, unreadable = [], []
    for folder in os.listdir(objects):
        with suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(objects / folder)):
                with suppress(FileNotFoundError):
                    if _LOOSE.fullmatch(f"{folder}/{entry.name}"):
                        oids = (folder + entry.name,)
                        found.append(ObjectFile(entry.path, oids, entry.stat().st_size))
                    elif folder == "pack" and entry.name.endswith(".pack"):
                        if listed := _listed(Path(entry.path).with_suffix(".idx")):
                            found.append(ObjectFile(entry.path, listed, entry.stat().st_size))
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


def mark_erased(store: Path, oids: Iterable[str]) -> None:
    for oid in oids:
        create_file(store / "forgotten" / oid, b"")


def is_erased(store: Path, oid: str) -> bool:
    return (store / "forgotten" / oid).exists()


def erased_ids(store: Path) -> list[str]:
    return [mark.name for mark in store.glob("forgotten/[0-9a-f]*")]


def mark_withheld(store: Path, oids: Iterable[str]) -> None:
    replace_files({store / "withheld" / oid: b"" for oid in oids})


def is_withheld(store: Path, oid: str) -> bool:
    return oid.isalnum() and (store / "withheld" / oid).exists()

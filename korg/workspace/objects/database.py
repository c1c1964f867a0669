"""Lists the files that hold objects, and reads each object checked against its id.

Objects that `korg forget` erased or a push withheld are marked, to tell them from damage.
"""

import hashlib
import os
import re
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from korg.durable import create_file, replace_files
from korg.errors import KorgError
from korg.workspace.content import MOST_IN_MEMORY, Content
from korg.workspace.objects.formats import PACK_TYPES, Kind, header, object_id
from korg.workspace.objects.pieces import LARGEST_UNCUT, Row, groups_in, pieces_in
from korg.workspace.objects.unpacking import IDS_START, PackIndexes, enter, inflated_from

if TYPE_CHECKING:
    import pygit2

OUTLINES = "outlines"

_ID = re.compile("[0-9a-f]{40}")
_KINDS: dict[bytes | int, Kind] = {
    key: kind for kind, number in PACK_TYPES.items() for key in (kind.encode(), number)
}
_LOOSE = re.compile("[0-9a-f]{2}/[0-9a-f]{38}")
# So many are read sooner than libgit2 is imported.
_READS_WITHOUT_LIBGIT2 = 500
# So many deltas cost about as much as a read. After gc, an object may take dozens.
_DELTAS_PER_READ = 3
_WINDOW, _MOST_MAPPED, _USUALLY_MAPPED = 4 << 20, 8 << 20, 16 << 20


class BadObject(KorgError):
    """An object is missing from the store, or is not what its id says."""

    def __init__(self, oid: str, problem: str, hint: str | None = None) -> None:
        super().__init__(
            f"Object {oid} in the snapshot store {problem}.",
            hint or "Choose another step, or bring the store back from a backup.",
        )


class Reader:
    """Reads loose objects, outlines, and the packs that were there when it first needed one."""

    def __init__(self, objects: Path) -> None:
        self._objects = str(objects)
        self._indexes = PackIndexes(f"{objects}/pack")
        self._packed_reads = 0

    def has(self, oid: str) -> bool:
        return self.has_uncut(oid) or os.path.exists(self.outline_path(oid))

    def has_uncut(self, oid: str) -> bool:
        if os.path.exists(self.loose_path(oid)):
            return True
        with suppress(OSError):
            if _ID.fullmatch(oid) and self._is_one_of_few():
                if not self._indexes.find(oid):
                    return False
                if self._indexes.read_small(oid):
                    return True
        import pygit2

        with suppress(OSError, pygit2.GitError):
            return self._packs.exists(oid)
        return False

    def has_all_of(self, oid: str) -> bool:
        """Whether the object is there, with all of its pieces if it is cut."""
        if self.has_uncut(oid):
            return True
        with suppress(BadObject, ValueError):
            groups = self.groups(oid)
            pieces = (row for group, size in groups for row in pieces_in(self.load(group)[1], size))
            return bool(groups) and all(self.has_uncut(piece) for piece, _ in pieces)
        return False

    def cut_ids(self) -> set[str]:
        """The files that have an outline."""
        with suppress(FileNotFoundError):
            return set(filter(_ID.fullmatch, os.listdir(f"{self._objects}/{OUTLINES}")))
        return set()

    def groups(self, oid: str) -> list[Row]:
        """The rows of a file's outline, or none if it has no outline."""
        if not _ID.fullmatch(oid):
            return []
        try:
            with open(self.outline_path(oid), "rb") as file:
                map_little()
                return groups_in(oid, file.read())
        except FileNotFoundError:
            return []
        except (OSError, ValueError) as error:
            raise BadObject(oid, f"is damaged ({error})") from error

    def load(self, oid: str) -> tuple[Kind, bytes]:
        kind, content = self.open(oid)
        return kind, content.whole()

    def open(self, oid: str) -> tuple[Kind, Content]:
        """An uncut object. A small one is read and checked now, a large one as it is used."""
        if not _ID.fullmatch(oid):
            raise BadObject(repr(oid), "is missing")
        try:
            # Loose first: that is where the good copy of a damaged object goes.
            with open(self.loose_path(oid), "rb", buffering=0) as file:
                parts = inflated_from(file)
                head, _, data = next(parts, b"").partition(b"\0")
                name, _, digits = head.partition(b" ")
                kind, size = _KINDS.get(name), int(digits)
                if kind and size > LARGEST_UNCUT:
                    return kind, Content(size, partial(self._stream, oid, kind, size))
                data += b"".join(parts)
        except FileNotFoundError:
            if self._is_one_of_few() and (small := self._indexes.read_small(oid)):
                return small[0], Content.of(small[1])
            number, size = self._read_packed_header(oid)
            kind = _KINDS.get(number)
            if kind and size > LARGEST_UNCUT:
                return kind, Content(size, partial(self._stream, oid, kind, size))
            data = self._read_packed(oid)
        except (OSError, ValueError, zlib.error) as error:
            raise BadObject(oid, f"is damaged ({error})") from error
        if kind is None or object_id(kind, data) != oid:
            raise BadObject(oid, "is damaged")
        return kind, Content.of(data)

    def is_huge(self, oid: str) -> bool:
        """Whether it is stored uncut, and too large to be read at once."""
        with suppress(BadObject):
            if not os.path.exists(self.loose_path(oid)):
                return self._read_packed_header(oid)[1] > MOST_IN_MEMORY
            return self.open(oid)[1].size > MOST_IN_MEMORY
        return False

    def loose_path(self, oid: str) -> str:
        return f"{self._objects}/{oid[:2]}/{oid[2:]}"

    def outline_path(self, oid: str) -> str:
        return f"{self._objects}/{OUTLINES}/{oid}"

    def _stream(self, oid: str, kind: Kind, size: int) -> Iterator[bytes]:
        map_little()
        try:
            yield from checked(oid, kind, size, self._unchecked(oid, size))
        except (OSError, ValueError, IndexError, struct.error, zlib.error) as error:
            raise BadObject(oid, f"is damaged ({error})") from error

    def _unchecked(self, oid: str, size: int) -> Iterator[bytes]:
        with suppress(FileNotFoundError), open(self.loose_path(oid), "rb", buffering=0) as file:
            parts = inflated_from(file)
            yield from chain([next(parts, b"").partition(b"\0")[2]], parts)
            return
        # libgit2 reads a packed object only whole.
        if size > MOST_IN_MEMORY and (found := PackIndexes(f"{self._objects}/pack").find(oid)):
            with suppress(FileNotFoundError), open(found[0], "rb") as pack:
                if enter(pack, found[1]) in _KINDS:
                    yield from inflated_from(pack)
                    return
        yield self._read_packed(oid)

    def _read_packed_header(self, oid: str) -> tuple[int, int]:
        return self._ask_packs(oid, "read_header")

    def _read_packed(self, oid: str) -> bytes:
        return bytes(self._ask_packs(oid, "read")[1])

    def _ask_packs(self, oid: str, question: str) -> tuple[int, Any]:
        import pygit2

        try:
            number, answer = getattr(self._packs, question)(oid)
        except KeyError as error:
            raise BadObject(oid, "is missing") from error
        except (OSError, ValueError, MemoryError, pygit2.GitError) as error:
            raise BadObject(oid, f"is damaged ({error})") from error
        return number, answer

    def _is_one_of_few(self) -> bool:
        """Whether to do without libgit2 for one more look into the packs."""
        self._packed_reads += 1
        # Once it is imported, only opening the packs is left to save, and it is quicker at deltas.
        most = _READS_WITHOUT_LIBGIT2 // (20 if "pygit2" in sys.modules else 1)
        spent = self._packed_reads + self._indexes.deltas_applied // _DELTAS_PER_READ
        return spent <= most and "_packs" not in vars(self)

    @cached_property
    def _packs(self) -> "pygit2.OdbBackendPack":
        import pygit2

        settings = pygit2.settings
        settings.mwindow_size = _WINDOW
        settings.mwindow_mapped_limit = min(settings.mwindow_mapped_limit, _USUALLY_MAPPED)
        return pygit2.OdbBackendPack(self._objects)


def map_little() -> None:
    """Has libgit2 unmap what it has read of packs, or a large file would end up in memory."""
    import pygit2

    pygit2.settings.mwindow_mapped_limit = _MOST_MAPPED


def checked(oid: str, kind: Kind, size: int, parts: Iterable[bytes]) -> Iterator[bytes]:
    """The parts, and then `BadObject` unless together they are that object."""
    digest = hashlib.sha1(header(kind, size))
    for part in parts:
        digest.update(part)
        if (size := size - len(part)) < 0:
            break
        yield part
    if size or digest.hexdigest() != oid:
        raise BadObject(oid, "is damaged")


class ObjectFile(NamedTuple):
    """A loose object, an outline or a pack. `oids` are in the order in which they are stored."""

    path: str
    oids: tuple[str, ...]
    size: int

    @property
    def is_pack(self) -> bool:
        return self.path.endswith(".pack")

    @property
    def is_outline(self) -> bool:
        return os.path.basename(os.path.dirname(self.path)) == OUTLINES

    def files(self) -> list[str]:
        """The paths to delete. A pack comes before its index, which is harmless alone."""
        return [self.path, f"{self.path[:-5]}.idx"] if self.is_pack else [self.path]


def object_files(objects: Path) -> tuple[list[ObjectFile], list[str]]:
    """The files that hold objects, and the names of packs whose index is missing or damaged."""
    found, unreadable = [], []
    for folder in os.listdir(objects):
        with suppress(FileNotFoundError, NotADirectoryError):
            for entry in list(os.scandir(objects / folder)):
                with suppress(FileNotFoundError):
                    if _LOOSE.fullmatch(f"{folder}/{entry.name}"):
                        oids = (folder + entry.name,)
                        found.append(ObjectFile(entry.path, oids, entry.stat().st_size))
                    elif folder == OUTLINES and _ID.fullmatch(entry.name):
                        found.append(ObjectFile(entry.path, (entry.name,), entry.stat().st_size))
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
    (count,) = struct.unpack_from(">I", data, IDS_START - 4)
    ids = data[IDS_START : IDS_START + 20 * count].hex()
    offsets = struct.unpack_from(f">{count}I", data, IDS_START + 24 * count)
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

"""Rewrites a store's objects as one pack with deltas. Nothing goes before its copy is checked."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from korg.durable import make_folder, replace_file, replace_files, sync_file, sync_folder
from korg.errors import KorgError, Refusal
from korg.workspace.content import MOST_IN_MEMORY, Content
from korg.workspace.objects.batch import no_writers, unwritable
from korg.workspace.objects.database import OUTLINES, BadObject, ObjectFile, Reader, object_files
from korg.workspace.objects.formats import Kind, PackWriter, delta, object_id
from korg.workspace.objects.pieces import LARGEST_UNCUT, MARK, cut
from korg.workspace.objects.reach import Reach
from korg.workspace.objects.store import Store

# Reading an object applies every delta on the way to it.
_LONGEST_CHAIN = 50
_LEVEL = 6
_REMOVED_AT_ONCE = 500


def erase_objects(store: Store, oids: Container[str]) -> None:
    """Erase these objects, whether or not a tree still names them.

    Deltas are made anew, so nothing of an erased object stays as a base. If another object in its
    pack is damaged, that raises `BadObject`, and nothing is erased. The pieces of a cut file are
    left to `erase_unused_pieces`.
    """
    with repacking(store) as work:
        _erase(store, work, oids, set)


def erase_unused_pieces(store: Store) -> None:
    """Erases each piece that no outline names: those of erased files, and what a crash left."""
    with repacking(store) as work:
        used, unused, reader = _pieces_in_use(store), set(), store.reader()
        for oid in (oid for old in work.found if not old.is_outline for oid in old.oids):
            with suppress(BadObject):
                if oid not in used and is_piece(*reader.open(oid)):
                    unused.add(oid)
        if unused:
            _erase(store, work, unused, lambda: unused & _pieces_in_use(store))


def is_piece(kind: Kind, content: Content) -> bool:
    """Whether an uncut object is a piece or a group of them."""
    return kind == "blob" and content.size <= LARGEST_UNCUT and content.whole().startswith(MARK)


def _pieces_in_use(store: Store) -> set[str]:
    reach = Reach(store)
    reach.add_pieces(older=())
    for damage in reach.damaged.values():
        raise damage
    return set(reach.paths)


def _erase(
    store: Store, work: "Repacking", oids: Container[str], spared: Callable[[], set[str]]
) -> None:
    """`spared` is asked once writers have stopped, for those of `oids` that came into use."""
    if work.unreadable:
        raise KorgError(
            f"The index of {work.unreadable[0]} in the snapshot store is missing or damaged.",
            "Bring it back from a backup, or make it anew with `git index-pack`.",
        )
    replaced = [old for old in work.found if any(oid in oids for oid in old.oids)]
    kept = dict.fromkeys(oid for old in replaced for oid in old.oids if oid not in oids)
    for damage in work.copy(kept).values():
        raise damage
    with no_writers(store.path):
        for damage in work.copy(spared()).values():
            raise damage
        work.publish()
        work.remove(replaced)


@contextmanager
def repacking(store: Store) -> Iterator["Repacking"]:
    folder = store.path / "packing" / os.urandom(8).hex()
    try:
        # Not between another's publishing and removing, or erased objects could be copied back.
        with no_writers(store.path):
            make_folder(folder / "pack")
        yield Repacking(store, folder)
    except OSError as error:
        raise unwritable(store.path, error) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def discard_unfinished(store: Store) -> None:
    """Remove the packs that were never published. Whoever still works on one is refused."""
    with no_writers(store.path):
        for folder in (store.path / "packing").glob("*"):
            shutil.rmtree(folder, ignore_errors=True)


class Repacking:
    """Makes new packs in a folder of their own, so that writers go on meanwhile.

    Whoever publishes first removes the folders of all others, whose view is then out of date.
    """

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder
        self._objects = store.path / "objects"
        self._new: list[str] = []
        self.found, self.unreadable = object_files(self._objects)
        self.copied: set[str] = set()
        # Of the files that were cut as they were copied.
        self.outlines: dict[str, bytes] = {}

    def copy(self, oids: Collection[str]) -> dict[str, BadObject]:
        """Make a durable pack of `oids` and read it back. If any are damaged, only name those."""
        temp = self._folder / "pack/unfinished"
        with self._unless_overtaken():
            with open(temp, "w+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                pack = PackWriter(file, _LEVEL)
                filled = _Filling(pack, self._store, oids)
                if filled.damaged or not oids:
                    return filled.damaged
                name, index = pack.finish()
                file.flush()
                sync_file(file.fileno())
            temp.rename(temp.with_name(f"{name}.pack"))
            replace_file(temp.with_name(f"{name}.idx"), index)
            reader = Reader(self._folder)
            for oid in filled.packed:
                reader.load(oid)
        self.outlines |= filled.outlines
        self._new.append(name)
        self.copied.update(oids)
        return {}

    def publish(self) -> None:
        """Moves the new packs into the store. Call it while no writer runs."""
        with self._unless_overtaken():
            for other in set(self._folder.parent.iterdir()) - {self._folder}:
                shutil.rmtree(other, ignore_errors=True)
            for name in self._new:
                for file in (f"{name}.idx", f"{name}.pack"):
                    os.replace(self._folder / "pack" / file, self._objects / "pack" / file)
        sync_folder(self._objects / "pack")
        write_outlines(self._store, self.outlines)

    def remove(self, replaced: Iterable[ObjectFile]) -> None:
        """Deletes the files that were replaced. Call it after `publish`, while no writer runs."""
        with self._unless_overtaken():
            # A new era of the store, on a finer clock than the disk's own.
            os.utime(self._folder.parent, ns=(time.time_ns(),) * 2)
            going = [old for old in replaced if not self._is_new(old)]
            # Outlines go first, so that a crash leaves none without its pieces.
            _unlink(old for old in going if old.is_outline)
            _unlink(old for old in going if not old.is_outline)

    def _is_new(self, old: ObjectFile) -> bool:
        """Files are named for their bytes, so a new one may be an old one."""
        name = os.path.basename(old.path)
        return name in self.outlines if old.is_outline else name.removesuffix(".pack") in self._new

    def remove_copied(self, loose: list[ObjectFile]) -> None:
        """Remove loose objects that the new packs hold, and let writers in between."""
        loose = sorted(loose)
        for start in range(0, len(loose), _REMOVED_AT_ONCE):
            with no_writers(self._store.path):
                self.remove(loose[start : start + _REMOVED_AT_ONCE])
        with no_writers(self._store.path):
            for folder in self._objects.glob("??"):
                with suppress(OSError):
                    folder.rmdir()

    @contextmanager
    def _unless_overtaken(self) -> Iterator[None]:
        try:
            (self._folder / "pack").stat()
            yield
        except (FileNotFoundError, BadObject) as error:
            if (self._folder / "pack").exists():
                raise
            raise Refusal(
                "Another korg repacked the snapshot store meanwhile.", "Run the command again."
            ) from error


def _unlink(files: Iterable[ObjectFile]) -> None:
    folders = set()
    for old in files:
        for path in old.files():
            Path(path).unlink(missing_ok=True)
        folders.add(os.path.dirname(old.path))
    for folder in folders:
        with suppress(FileNotFoundError):
            sync_folder(Path(folder))


def write_outlines(store: Store, outlines: Mapping[str, bytes]) -> None:
    """Publishes the outlines of files whose pieces are durable."""
    replace_files({store.path / "objects" / OUTLINES / oid: data for oid, data in outlines.items()})


def write_pack(
    store: Store, oids: Collection[str], file: BinaryIO, sent: Container[str] = ()
) -> tuple[list[str], dict[str, bytes]]:
    """Writes a pack of `oids`, or nothing if it would be empty. Pieces that were `sent` stay out.

    Returns the ids in the pack, and the outline of each file that is there as pieces.
    """
    if not oids:
        return [], {}
    pack = PackWriter(file, _LEVEL)
    filled = _Filling(pack, store, oids, sent)
    for damage in filled.damaged.values():
        raise damage
    if filled.packed:
        pack.finish()
    else:
        file.truncate(0)
    return list(filled.packed), filled.outlines


def packed_size(store: Store, oids: Collection[str]) -> tuple[int, dict[str, BadObject]]:
    """The bytes of the pack and index that `copy` would make, and the damaged objects."""
    with open(os.devnull, "wb") as nowhere:
        pack = PackWriter(nowhere, _LEVEL)
        damaged = _Filling(pack, store, oids).damaged
    return pack.size(), damaged


class _Filling:
    """Packs each object as a delta of the one before where that pays, and a huge one as pieces."""

    def __init__(
        self, pack: PackWriter, store: Store, oids: Iterable[str], sent: Container[str] = ()
    ) -> None:
        self._pack, self._sent = pack, sent
        self._base: tuple[Kind | None, bytes] = None, b""
        self._chain = 0
        self._groups: set[str] = set()
        self.packed: dict[str, None] = {}
        self.outlines: dict[str, bytes] = {}
        self.damaged: dict[str, BadObject] = {}
        is_cut = store.reader().cut_ids()
        for oid in oids:
            try:
                kind, content = store.open(oid)
                if oid in is_cut:
                    self._add_cut(store, oid)
                elif kind == "blob" and content.size > MOST_IN_MEMORY:
                    self.outlines[oid] = cut(content, self._add_piece)[1]
                elif oid not in self.packed:
                    self._add(oid, kind, content.whole())
            except BadObject as error:
                self.damaged[oid] = error

    def _add_cut(self, store: Store, oid: str) -> None:
        """Reads only the groups that no earlier file had, so many versions cost little."""
        reader = store.reader()
        for group, size in reader.groups(oid):
            if group not in self._groups and group not in self._sent:
                for piece in (*(row[0] for row in store.pieces_of_group(oid, group, size)), group):
                    self._add_piece(MARK + store.read_piece(oid, piece))
                self._groups.add(group)
        self.outlines[oid] = Path(reader.outline_path(oid)).read_bytes()

    def _add_piece(self, data: bytes) -> str:
        if (oid := object_id("blob", data)) not in self.packed and oid not in self._sent:
            self._pack.add(oid, "blob", data)
            self.packed[oid], self._base = None, (None, b"")
        return oid

    def _add(self, oid: str, kind: Kind, data: bytes) -> None:
        base_kind, base = self._base
        worth = kind == base_kind and self._chain < _LONGEST_CHAIN and _may_be_alike(base, data)
        if worth and (change := delta(base, data)):
            self._pack.add_delta(oid, change)
            self._chain += 1
        else:
            self._pack.add(oid, kind, data)
            self._chain = 0
        self.packed[oid], self._base = None, (kind, data)


def _may_be_alike(base: bytes, data: bytes) -> bool:
    """Most pieces follow one from another place, which a few samples show at little cost."""
    places = range(len(MARK), len(data), len(data) // 6 + 1)
    return not data.startswith(MARK) or any(data[at : at + 64] in base for at in places)

"""Rewrites a store's objects as one pack with deltas. Nothing goes before its copy is checked."""

import os
import shutil
import time
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from korg.durable import make_folder, replace_file, sync_file, sync_folder
from korg.errors import KorgError, Refusal
from korg.workspace.objects.batch import no_writers, unwritable
from korg.workspace.objects.database import BadObject, ObjectFile, Reader, object_files
from korg.workspace.objects.formats import PackWriter, delta
from korg.workspace.objects.store import Store

# Reading an object applies every delta on the way to it.
_LONGEST_CHAIN = 50
_LEVEL = 6
_REMOVED_AT_ONCE = 500


def erase_objects(store: Store, oids: Container[str]) -> None:
    """Erase these objects, whether or not a tree still names them.

    Deltas are made anew, so nothing of an erased object stays as a base. If another object in its
    pack is damaged, that raises `BadObject`, and nothing is erased.
    """
    with repacking(store) as work:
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

    def copy(self, oids: Collection[str]) -> dict[str, BadObject]:
        """Make a durable pack of `oids` and read it back. If any are damaged, only name those."""
        temp = self._folder / "pack/unfinished"
        with self._unless_overtaken():
            with open(temp, "w+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                pack = PackWriter(file, _LEVEL)
                damaged = _fill(pack, self._store, oids)
                if damaged or not oids:
                    return damaged
                name, index = pack.finish()
                file.flush()
                sync_file(file.fileno())
            temp.rename(temp.with_name(f"{name}.pack"))
            replace_file(temp.with_name(f"{name}.idx"), index)
            reader = Reader(self._folder)
            for oid in oids:
                reader.load(oid)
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

    def remove(self, replaced: Iterable[ObjectFile]) -> None:
        """Deletes the files that were replaced. Call it after `publish`, while no writer runs."""
        folders = set()
        with self._unless_overtaken():
            # A new era of the store, on a finer clock than the disk's own.
            os.utime(self._folder.parent, ns=(time.time_ns(),) * 2)
            for old in replaced:
                # A pack is named for its bytes, so the new one may be the old one.
                if os.path.basename(old.path).removesuffix(".pack") not in self._new:
                    for path in old.files():
                        Path(path).unlink(missing_ok=True)
                    folders.add(os.path.dirname(old.path))
        for folder in folders:
            with suppress(FileNotFoundError):
                sync_folder(Path(folder))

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


def write_pack(store: Store, oids: Collection[str], file: BinaryIO) -> None:
    """Writes a pack that needs no other object, or nothing if there are no `oids`."""
    if oids:
        pack = PackWriter(file, _LEVEL)
        for damage in _fill(pack, store, oids).values():
            raise damage
        pack.finish()


def packed_size(store: Store, oids: Collection[str]) -> tuple[int, dict[str, BadObject]]:
    """The bytes of the pack and index that `copy` would make, and the damaged objects."""
    with open(os.devnull, "wb") as nowhere:
        pack = PackWriter(nowhere, _LEVEL)
        damaged = _fill(pack, store, oids)
    return pack.size(), damaged


def _fill(pack: PackWriter, store: Store, oids: Iterable[str]) -> dict[str, BadObject]:
    """Packs each object as a delta of the one before where that pays. Returns the damaged ones."""
    damaged = {}
    base_kind, base, chain = None, b"", 0
    for oid in oids:
        try:
            kind, data = store.load(oid)
        except BadObject as error:
            damaged[oid] = error
            continue
        if kind == base_kind and chain < _LONGEST_CHAIN and (change := delta(base, data)):
            pack.add_delta(oid, change)
            chain += 1
        else:
            pack.add(oid, kind, data)
            chain = 0
        base_kind, base = kind, data
    return damaged

"""Searches korg's copies of git repositories, so that `korg forget` can say which hold a leak."""

import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from korg.workspace.content import PART
from korg.workspace.git.copies import CopiedFile, GitCopies, GitCopy
from korg.workspace.git.layout import IMMUTABLE
from korg.workspace.objects import BadObject, Reader, Store, inflated, object_files


def copies_holding(store: Store, holds: Callable[[Iterable[bytes]], bool]) -> list[str]:
    """The path in the store of each copy with a file or an object that `holds` what is sought."""
    copies = GitCopies(store)
    return [
        str(copies.folder / name)
        for name in copies.names()
        if (copy := copies.read(name)) and any(map(holds, _contents(copies, copy)))
    ]


def _contents(copies: GitCopies, copy: GitCopy) -> Iterator[Iterable[bytes]]:
    """The parts of each file and object."""
    # libgit2 finds a pack and its index by their names.
    with tempfile.TemporaryDirectory(prefix="korg-") as scratch:
        (packs := Path(scratch, "pack")).mkdir()
        for path, file in copy.files().items():
            if IMMUTABLE.search(path) and "/pack/" in path:
                with suppress(FileExistsError):
                    (packs / path.rpartition("/")[2]).symlink_to(copies.shared / file.shared)
                continue
            yield _parts(copies, file)
            yield _as_far_as_whole(partial(inflated, _parts(copies, file)))
        reader = Reader(packs.parent)
        for pack in object_files(packs.parent)[0]:
            for oid in pack.oids:
                yield _as_far_as_whole(partial(_object_parts, reader, oid))


def _parts(copies: GitCopies, file: CopiedFile) -> Iterator[bytes]:
    if not file.shared:
        yield file.data
        return
    with suppress(OSError), open(copies.shared / file.shared, "rb") as shared:
        yield from iter(partial(shared.read, PART), b"")


def _object_parts(reader: Reader, oid: str) -> Iterable[bytes]:
    return reader.open(oid)[1].parts()


def _as_far_as_whole(parts: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    with suppress(BadObject, zlib.error):
        yield from parts()

"""Searches korg's copies of git repositories, so that `korg forget` can say which hold a leak."""

import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from korg.workspace.disk import read_optional
from korg.workspace.git.copies import GitCopies, GitCopy
from korg.workspace.git.layout import IMMUTABLE
from korg.workspace.objects import BadObject, Reader, Store, object_files


def copies_holding(store: Store, holds: Callable[[bytes], bool]) -> list[str]:
    """The path in the store of each copy with a file or an object that `holds` what is sought."""
    copies = GitCopies(store)
    return [
        str(copies.folder / name)
        for name in copies.names()
        if (copy := copies.read(name)) and any(map(holds, _contents(copies, copy)))
    ]


def _contents(copies: GitCopies, copy: GitCopy) -> Iterator[bytes]:
    # libgit2 finds a pack and its index by their names.
    with tempfile.TemporaryDirectory(prefix="korg-") as scratch:
        (packs := Path(scratch, "pack")).mkdir()
        for path, file in copy.files().items():
            if IMMUTABLE.search(path) and "/pack/" in path:
                with suppress(FileExistsError):
                    (packs / path.rpartition("/")[2]).symlink_to(copies.shared / file.shared)
                continue
            data = read_optional(copies.shared / file.shared) if file.shared else file.data
            with suppress(zlib.error):
                data = zlib.decompress(data)
            yield data
        reader = Reader(packs.parent)
        for pack in object_files(packs.parent)[0]:
            for oid in pack.oids:
                with suppress(BadObject):
                    yield reader.load(oid)[1]

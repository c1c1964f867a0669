"""Stores single paths that a file tool names, wherever they are. docs/formats.md has the format.

A path in the project counts from its folder, and any other path is absolute.
"""

import hmac
import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from korg.home import korg_home
from korg.spelling import as_on_disk, is_listed, real_path
from korg.workspace.content import Content
from korg.workspace.disk import GONE, NotStorable, read_entry, stamp
from korg.workspace.objects import (
    BYTES_PER_FILE,
    FILE,
    BadObject,
    ObjectBatch,
    SnapshotBudget,
    Store,
    encode_tree,
    git_mode,
)
from korg.workspace.paths import parents
from korg.workspace.trees import File

SPECIAL = "special file"
INDEX = "index"
# Their files look regular, but a read may block or have an effect.
_KERNEL = ("/proc/", "/sys/")


class Copy(NamedTuple):
    """What was at one path. Without a `file`, there was nothing, unless it is `unstored`."""

    file: File | None = None
    # The permissions of the folders above it, innermost first. A missing one has None.
    folders: tuple[int | None, ...] = ()
    # Why korg did not read what was there, and a value that differs once that has changed.
    unstored: str = ""
    version: str = ""
    # How git names the stored bytes, without giving their id away.
    source: str = ""

    def same_as(self, other: "Copy") -> bool:
        mine = self.file, self.unstored, self.version
        return mine == (other.file, other.unstored, other.version)


Copies = Mapping[str, Copy]


def places_of(paths: Iterable[str], folder: Path) -> list[str]:
    """Each absolute path that a tool may change if it is given `paths` in `folder`.

    Tools differ in whether they expand `~`, shorten `..` before they follow links, and replace a
    link, or a file that is spelled otherwise, or write through it.
    """
    found = set()
    for path in paths:
        # A name that no disk can hold makes the tool fail.
        with suppress(ValueError, OSError):
            joined = {os.path.join(folder, each) for each in (path, os.path.expanduser(path))}
            for whole in {*joined, *map(os.path.normpath, joined)}:
                above, name = os.path.split(whole)
                replaced = os.path.normpath(real_path(above) / name)
                found |= {str(real_path(whole)), replaced, as_on_disk(replaced)}
    return sorted(found - {"/"})


def take_copies(
    store: Store, root: Path, paths: Iterable[str], limit: int, budget: SnapshotBudget | None = None
) -> dict[str, Copy]:
    """Stores the files at `paths`, up to `limit` bytes each. No link is followed."""
    own = tuple(f"{real_path(path)}/" for path in (korg_home(), store.path))
    with store.batch() as batch:
        return {path: _copy(batch, os.path.join(root, path), own, limit, budget) for path in paths}


def _copy(
    batch: ObjectBatch, path: str, own: tuple[str, ...], limit: int, budget: SnapshotBudget | None
) -> Copy:
    def store(content: Content) -> str:
        if budget:
            budget.spend(BYTES_PER_FILE + content.size)
        return batch.add_file(content)

    folders: tuple[int | None, ...] = ()
    version = ""
    try:
        for above in parents(path):
            status = _status(above)
            if status and not stat.S_ISDIR(status.st_mode):
                raise NotStorable("a link or a file is in place of its folder")
            folders = (status and stat.S_IMODE(status.st_mode), *folders)
        status = _status(path) if is_listed(path) else None
        if status and stat.S_ISDIR(status.st_mode):
            raise NotStorable("a folder is in its place")
        version = str(status and stamp(status))
        if path.startswith(own):
            raise NotStorable("korg keeps its own data there")
        if status is None:
            return Copy(None, folders)
        if path.startswith(_KERNEL):
            raise NotStorable(SPECIAL)
        oid, status = read_entry(path, store, limit=limit)
    except OSError as error:
        reason = str(error) if isinstance(error, NotStorable) else "unreadable"
        return Copy(None, folders, reason, version)
    permissions = 0 if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)
    return Copy(File(git_mode(status.st_mode), oid, permissions), folders)


def _status(path: str) -> os.stat_result | None:
    with suppress(*GONE):
        return os.lstat(path)
    return None


def write_copies(store: Store, copies: Copies, secret: bytes) -> str:
    """The id of a tree that holds `copies`. Without `secret`, it cannot confirm a guess of them."""
    index = json.dumps({path: copy[:4] for path, copy in copies.items()}).encode()
    entries = {str(n): (FILE, copy.file.oid) for n, copy in enumerate(copies.values()) if copy.file}
    with store.batch() as batch:
        entries[INDEX] = FILE, batch.add("blob", _seal(index, secret) + b"\n" + index)
        return batch.add("tree", encode_tree(entries))


def read_copies(store: Store, tree: str, secret: bytes | None) -> dict[str, Copy]:
    """Given a `secret`, the paths outside the project count only if it sealed them."""
    seal, _, index = (store.read_file(tree, INDEX) or b"").partition(b"\n")
    trusted = secret is None or hmac.compare_digest(seal, _seal(index, secret))
    copies = {}
    try:
        for n, (path, (file, folders, *rest)) in enumerate(json.loads(index).items()):
            if {"", ".", ".."} & set(path.removeprefix("/").split("/")) or "\0" in path:
                raise ValueError(path)
            copy = Copy(file and File(*file), tuple(folders), *rest)._replace(source=f"{tree}:{n}")
            foreign = Copy(unstored="it was recorded with another signing key", version=tree)
            copies[path] = copy if trusted or not os.path.isabs(path) else foreign
    except (ValueError, TypeError, AttributeError) as error:
        raise BadObject(tree, "is not a list of copies") from error
    return copies


def _seal(index: bytes, secret: bytes) -> bytes:
    return hmac.new(secret, index, "sha256").hexdigest().encode()

"""Hides and protects paths inside a folder, which WASI can only mount whole."""

import os
import shutil
import stat
import tempfile
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from korg.durable import temp_for

# What tells that a path has changed.
Stamp = tuple[int, ...]


@contextmanager
def view_of(
    folder: Path, hidden: Collection[Path], kept: Collection[Path], scratch: Path
) -> Iterator[Path]:
    """A folder to mount for `folder`, in which `hidden` paths and `kept` folders are empty.

    If there are any, it is a copy. Its changes go to `folder` when the block ends, except those to
    these paths, and to files that someone else changed meanwhile.
    """
    hidden, kept = ({path.relative_to(folder) for path in paths} for paths in (hidden, kept))
    closed = {*hidden, *kept}
    if not closed:
        yield folder
        return
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as place:
        view, originals = Path(place), _stamps(folder, closed)
        for path, (mode, *_) in originals.items():
            if stat.S_ISDIR(mode):
                (view / path).mkdir()
            elif path in hidden:
                (view / path).touch()
            else:
                with suppress(FileNotFoundError, PermissionError):
                    shutil.copy2(folder / path, view / path, follow_symlinks=False)
        before = _stamps(view, ())
        try:
            yield view
        finally:
            _carry_back(view, folder, before, originals, {*map(_folded, closed)})


def _carry_back(
    view: Path,
    folder: Path,
    before: dict[Path, Stamp],
    originals: dict[Path, Stamp],
    closed: set[Path],
) -> None:
    after = _stamps(view, ())
    changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
    refused = set()

    def carry(path: Path, *, removes: bool) -> None:
        target = folder / path
        is_closed = closed & {_folded(path), *_folded(path).parents}
        is_as_seen = path in before and _stamp(target) == originals[path]
        is_free = is_as_seen or not os.path.lexists(target)
        # Nothing is written through a link.
        if is_closed or not is_free or target.parent.resolve() != target.parent:
            refused.add(path)
            return
        try:
            if removes:
                (os.rmdir if stat.S_ISDIR(before[path][0]) else os.unlink)(target)
            elif stat.S_ISDIR(after[path][0]):
                target.mkdir(exist_ok=True)
            else:
                shutil.copy2(view / path, temporary := temp_for(target), follow_symlinks=False)
                # WASI cannot set a mode, so a file that was written anew has lost its own.
                if after[path][0] == stat.S_IFREG == (_stamp(target) or (0,))[0]:
                    shutil.copymode(target, temporary)
                temporary.replace(target)
        except OSError:
            refused.add(path)

    written = changed & {*after}
    gone = {p for p in changed if p in before and before[p][0] != after.get(p, (0,))[0]}
    # On a Mac, a path is also in the way of its other spellings.
    taken = {*map(_folded, written)}
    in_the_way = {p for p in gone if taken & {_folded(p), *_folded(p).parents}}
    for path in sorted(in_the_way, reverse=True):
        carry(path, removes=True)
    for path in sorted(written):
        carry(path, removes=False)
    # A file that is gone may have been moved, so it stays unless all that was written has arrived.
    if refused & written:
        refused |= gone - in_the_way
    for path in sorted(gone - in_the_way - refused, reverse=True):
        carry(path, removes=True)
    for path in sorted(refused)[:10]:
        print(f"korg: the change to {path} was not kept.", flush=True)


def _stamps(root: Path, closed: Collection[Path], under: Path = Path()) -> dict[Path, Stamp]:
    """Files, links and folders, outermost first. It enters neither a link nor what is `closed`."""
    found = {}
    with suppress(FileNotFoundError, PermissionError):
        for path in (under / name for name in os.listdir(root / under)):
            if stamp := _stamp(root / path):
                found[path] = stamp
                if stat.S_ISDIR(stamp[0]) and path not in closed:
                    found |= _stamps(root, closed, path)
    return found


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    if (kind := stat.S_IFMT(status.st_mode)) in (stat.S_IFREG, stat.S_IFLNK):
        return kind, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return (kind,) if kind == stat.S_IFDIR else None


def _folded(path: Path) -> Path:
    """One spelling for all that a Mac takes as the same path."""
    return Path(unicodedata.normalize("NFC", str(path)).casefold())

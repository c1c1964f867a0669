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
    for path in changed:
        is_closed = closed & {_folded(path), *_folded(path).parents}
        if is_closed or _stamp(folder / path) not in (originals.get(path), None):
            refused.add(path)
    gone = {p for p in changed if p in before and before[p][0] != after.get(p, (0,))[0]}
    steps = [(path, True) for path in sorted(gone, reverse=True)]
    for path, removes in [*steps, *((path, False) for path in sorted(changed & {*after}))]:
        target = folder / path
        # Nothing is written through a link.
        if path in refused or target.parent.resolve() != target.parent:
            refused.add(path)
            continue
        try:
            if removes:
                (os.rmdir if stat.S_ISDIR(before[path][0]) else os.unlink)(target)
            elif stat.S_ISDIR(after[path][0]):
                target.mkdir(exist_ok=True)
            else:
                shutil.copy2(view / path, temporary := temp_for(target), follow_symlinks=False)
                temporary.replace(target)
        except OSError:
            refused.add(path)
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

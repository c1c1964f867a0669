"""Keeps the build caches of Python, cargo and Go from hiding an edit, and shares what is safe.

Python and cargo decide by timestamps whether a build is up to date. One worker fills the shared
cache, and each later worker gets a copy of its own.
"""

import os
import shutil
import struct
import time
import tomllib
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from korg.runtime.environment.files import walk
from korg.workspace.git import remove_all

CARGO, GO = "cargo", "go"


@contextmanager
def fresh_bytecode(folder: Path, closed: Container[str]) -> Iterator[None]:
    """No .pyc in `folder` stands in for changed source, and no new __pycache__ stays behind.

    Variables alone cannot promise that, since `python -I` ignores them.
    """
    before = _bytecode_folders(folder, closed)
    for cache in before:
        for compiled in cache.glob("*.pyc"):
            with suppress(OSError):  # Python does not use a .pyc whose source is gone.
                if _hides_an_edit(compiled):
                    compiled.unlink()
    try:
        yield
    finally:
        for cache in _bytecode_folders(folder, closed) - before:
            for compiled in cache.glob("*.pyc"):
                compiled.unlink(missing_ok=True)
            with suppress(OSError):
                cache.rmdir()


def _bytecode_folders(folder: Path, closed: Container[str]) -> set[Path]:
    return {
        Path(entry)
        for _, entry in walk(folder, closed)
        if entry.name == "__pycache__" and entry.is_dir(follow_symlinks=False)
    }


def _hides_an_edit(compiled: Path) -> bool:
    """Whether the source changed after this was compiled, and Python would not notice."""
    source = os.stat(compiled.parent.with_name(compiled.name.partition(".")[0] + ".py"))
    if source.st_ctime_ns < compiled.stat().st_mtime_ns:
        return False
    with compiled.open("rb") as file:
        header = file.read(16)[4:]
    # PEP 552: flags, then the source's mtime in seconds and its size. Flag 1 is "never check".
    stamp = struct.pack("<III", 0, int(source.st_mtime) & 0xFFFFFFFF, source.st_size & 0xFFFFFFFF)
    return header == stamp or header.startswith(b"\x01")


def forget_own_crates(target: Path, folder: Path, closed: Container[str]) -> None:
    """Have cargo compile the crates in `folder` again, whatever their timestamps say."""
    if fingerprints := list(_fingerprints(target)):
        locked = list(_tables(folder, closed, "Cargo.lock"))
        packages = [package for lock in locked for package in lock if isinstance(package, dict)]
        # Cargo holds a vendored crate to its checksums.
        vendored = {package.get("name") for package in packages if "source" in package}
        vendored -= {package.get("name") for package in packages if "source" not in package}
        own = _crates(folder, closed) - vendored
        for fingerprint in fingerprints:
            if fingerprint.name.rpartition("-")[0] in own:
                shutil.rmtree(fingerprint, ignore_errors=True)


def dependency_builds(target: Path, folder: Path, closed: Container[str]) -> list[Path]:
    """All that cargo built of crates whose source is not in `folder`."""
    own, paths = _crates(folder, closed), []
    for fingerprint in _fingerprints(target):
        crate, _, unit = fingerprint.name.rpartition("-")
        if crate not in own and unit.isalnum():
            profile = fingerprint.parent.parent
            paths += [fingerprint, *profile.glob(f"build/*-{unit}")]
            paths += profile.glob(f"deps/*-{unit}*")
    return list(_unlinked(paths))


def _fingerprints(target: Path) -> Iterator[Path]:
    for pattern in ("*/.fingerprint/*", "*/*/.fingerprint/*"):
        yield from _unlinked(target.glob(pattern))


def _unlinked(paths: Iterable[Path]) -> Iterator[Path]:
    """A command may have left a link that leads out of the target folder."""
    return (path for path in paths if path.resolve() == path)


def _crates(folder: Path, closed: Container[str]) -> set[str]:
    packages = _tables(folder, closed, "Cargo.toml")
    return {str(package.get("name")) for package in packages if isinstance(package, dict)}


def _tables(folder: Path, closed: Container[str], name: str) -> Iterator[Any]:
    """What each file of this name has under `package`."""
    for _, entry in walk(folder, closed):
        if entry.name == name and entry.is_file():
            try:
                table = tomllib.loads(Path(entry).read_text(encoding="utf-8-sig")).get("package")
            except (OSError, ValueError):  # Cargo cannot read it either.
                continue
            if isinstance(table, dict | list):
                yield table


def fill_cache(cache: Path, target: Path, crate_builds: Iterable[Path], go_cache: Path) -> None:
    """Move the builds into a new shared cache, which appears whole or not at all."""
    remove_all(draft := cache.with_name(f"{cache.name}.draft"))
    draft.mkdir(parents=True)
    for path in crate_builds:
        kept = draft / CARGO / path.relative_to(target)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, kept)
    if go_cache.resolve() == go_cache and any(go_cache.glob("*/*")):
        shutil.move(go_cache, draft / GO)
        # As `go clean -testcache` does. Go would reuse a pass although a script has changed.
        remove_all(expiry := draft / GO / "testexpire.txt")
        expiry.write_text(f"{time.time_ns()}\n")
    draft.rename(cache)


def copy_cache(cache: Path, target: Path, go_cache: Path) -> None:
    """Give a worker a copy of the cache. Through links, its builds would reach the others."""
    for tool, place in ((CARGO, target), (GO, go_cache)):
        if (cache / tool).is_dir() and not os.path.lexists(place) and place.resolve() == place:
            try:
                shutil.copytree(cache / tool, place, symlinks=True)
            except OSError:  # No cache costs time, and half of one could fail the check.
                shutil.rmtree(place, ignore_errors=True)


def cache_sizes(cache: Path) -> dict[str, int]:
    """The bytes that each tool has in the cache."""
    return {
        tool.name: sum(path.lstat().st_size for path in tool.rglob("*") if not path.is_dir())
        for tool in sorted(cache.glob("*"))
    }

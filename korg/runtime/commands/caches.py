"""Compilers decide by timestamps what is up to date. These keep that from hiding an edit."""

import os
import shutil
import struct
import tomllib
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from korg.runtime.commands.environment import walk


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


def forget_own_crates(target: Path, lock_files: Iterable[Path]) -> None:
    """Have cargo compile the project's crates again. Downloaded ones cannot change, and stay."""
    packages = [package for lock in lock_files for package in _packages(lock)]
    downloaded = {name for name, has_source in packages if has_source}
    downloaded -= {name for name, has_source in packages if not has_source}
    for pattern in ("*/.fingerprint/*", "*/*/.fingerprint/*"):
        for fingerprint in target.glob(pattern):
            inside = fingerprint.resolve() == fingerprint
            if inside and fingerprint.name.rpartition("-")[0] not in downloaded:
                shutil.rmtree(fingerprint, ignore_errors=True)


def _packages(lock: Path) -> list[tuple[str, bool]]:
    try:
        packages = tomllib.loads(lock.read_text(encoding="utf-8-sig"))["package"]
        return [(package["name"], "source" in package) for package in packages]
    except (OSError, ValueError, KeyError, TypeError):
        return []

"""Python decides by timestamps whether bytecode is up to date. This keeps that honest."""

import os
import struct
from collections.abc import Container, Iterator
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

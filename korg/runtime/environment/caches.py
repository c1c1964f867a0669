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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from korg.runtime.environment.files import walk
from korg.workspace.git import remove_all

CARGO, GO = "cargo", "go"


@dataclass(frozen=True)
class BuildCaches:
    """The builds of the code in `folder`. Its `closed` folders hold none of that code."""

    folder: Path
    closed: Container[str]
    # Where cargo and Go build.
    target: Path
    go_cache: Path

    @contextmanager
    def fresh(self) -> Iterator[None]:
        """No build stands in for changed source, and no new __pycache__ stays behind.

        Variables alone cannot promise that, since `python -I` ignores them.
        """
        self._forget_own_crates()
        before = self._bytecode_folders()
        for cache in before:
            for compiled in cache.glob("*.pyc"):
                with suppress(OSError):  # Python does not use a .pyc whose source is gone.
                    if _hides_an_edit(compiled):
                        compiled.unlink()
        try:
            yield
        finally:
            for cache in self._bytecode_folders() - before:
                for compiled in cache.glob("*.pyc"):
                    compiled.unlink(missing_ok=True)
                with suppress(OSError):
                    cache.rmdir()

    def move_to(self, cache: Path) -> None:
        """Move the dependencies' builds to a new shared cache. It appears whole or not at all."""
        remove_all(draft := cache.with_name(f"{cache.name}.draft"))
        draft.mkdir(parents=True)
        for path in self._dependency_builds():
            kept = draft / CARGO / path.relative_to(self.target)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, kept)
        if self.go_cache.resolve() == self.go_cache and any(self.go_cache.glob("*/*")):
            shutil.move(self.go_cache, draft / GO)
            # As `go clean -testcache` does. Go would reuse a pass although a script has changed.
            remove_all(expiry := draft / GO / "testexpire.txt")
            expiry.write_text(f"{time.time_ns()}\n")
        draft.rename(cache)

    def copy_from(self, cache: Path) -> None:
        """Copy the shared cache. Through links, one worker's builds would reach the others."""
        for tool, place in ((CARGO, self.target), (GO, self.go_cache)):
            if (cache / tool).is_dir() and not os.path.lexists(place) and place.resolve() == place:
                try:
                    shutil.copytree(cache / tool, place, symlinks=True)
                except OSError:  # No cache costs time, and half of one could fail the check.
                    shutil.rmtree(place, ignore_errors=True)

    def _bytecode_folders(self) -> set[Path]:
        return {Path(e) for e in self._named("__pycache__") if e.is_dir(follow_symlinks=False)}

    def _forget_own_crates(self) -> None:
        """Have cargo compile the folder's crates again, whatever their timestamps say."""
        if fingerprints := self._fingerprints():
            locked = [package for lock in self._tables("Cargo.lock") for package in lock]
            packages = [package for package in locked if isinstance(package, dict)]
            # Cargo holds a vendored crate to its checksums.
            vendored = {package.get("name") for package in packages if "source" in package}
            vendored -= {package.get("name") for package in packages if "source" not in package}
            own = self._crates() - vendored
            for fingerprint in fingerprints:
                if fingerprint.name.rpartition("-")[0] in own:
                    shutil.rmtree(fingerprint, ignore_errors=True)

    def _dependency_builds(self) -> list[Path]:
        """All that cargo built of crates whose source is not in the folder."""
        own, paths = self._crates(), []
        for fingerprint in self._fingerprints():
            crate, _, unit = fingerprint.name.rpartition("-")
            if crate not in own and unit.isalnum():
                profile = fingerprint.parent.parent
                paths += [fingerprint, *profile.glob(f"build/*-{unit}")]
                paths += profile.glob(f"deps/*-{unit}*")
        return _unlinked(paths)

    def _fingerprints(self) -> list[Path]:
        patterns = ("*/.fingerprint/*", "*/*/.fingerprint/*")
        return _unlinked(path for pattern in patterns for path in self.target.glob(pattern))

    def _crates(self) -> set[str]:
        packages = self._tables("Cargo.toml")
        return {str(package.get("name")) for package in packages if isinstance(package, dict)}

    def _tables(self, name: str) -> Iterator[Any]:
        """What each file of this name has under `package`."""
        for file in filter(os.DirEntry.is_file, self._named(name)):
            with suppress(OSError, ValueError):  # Cargo cannot read it either.
                table = tomllib.loads(Path(file).read_text(encoding="utf-8-sig")).get("package")
                if isinstance(table, dict | list):
                    yield table

    def _named(self, name: str) -> list[os.DirEntry[str]]:
        return [entry for _, entry in walk(self.folder, self.closed) if entry.name == name]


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


def _unlinked(paths: Iterable[Path]) -> list[Path]:
    """A command may have left a link that leads out of the target folder."""
    return [path for path in paths if path.resolve() == path]


def cache_sizes(cache: Path) -> dict[str, int]:
    """The bytes that each tool has in the cache."""
    return {
        tool.name: sum(path.lstat().st_size for path in tool.rglob("*") if not path.is_dir())
        for tool in sorted(cache.glob("*"))
    }

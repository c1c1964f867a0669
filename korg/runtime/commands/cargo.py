"""What in cargo's target folder may be used again, and what could hide an edit."""

import shutil
import tomllib
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

from korg.runtime.commands.environment import walk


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

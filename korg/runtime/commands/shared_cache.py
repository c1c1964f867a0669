"""A build cache that one worker fills, and of which each later worker gets a copy of its own."""

import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from korg.workspace.git.checkout import remove_all

CARGO, GO = "cargo", "go"


def fill_cache(cache: Path, target: Path, crate_builds: Iterable[Path], go_cache: Path) -> None:
    """The cache appears whole or not at all."""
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
    """Copies and not links, so that nothing a worker does reaches the others."""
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

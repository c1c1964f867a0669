"""Paths that a snapshot left out and that are gone now, so that nothing can bring them back."""

import os
from pathlib import Path

from korg.workspace.scan.folder import Folder
from korg.workspace.scan.walk import LEFTOVER
from korg.workspace.trees.meta import Meta, read_meta
from korg.workspace.trees.snapshot import Snapshot

_NOISE = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}


def vanished(root: Path, then: Meta, now: Meta) -> list[str]:
    return sorted(
        path
        for path in (then.ignored | then.skipped.keys()) - now.ignored - now.skipped.keys()
        if not (is_noise(path) or then.skipped.get(path) == LEFTOVER)
        and not os.path.lexists(root / path)
    )


def vanished_since(folder: Folder, then: Snapshot, now: Snapshot) -> list[str]:
    """Like `vanished`, with the user's own `.git`."""
    old, new = read_meta(folder.store, then), read_meta(folder.store, now)
    git = [".git/"] if old.refs.head and not new.refs.head else []
    return git + vanished(folder.root, old, new)


def is_noise(path: str) -> bool:
    return path.endswith(".pyc") or not _NOISE.isdisjoint(path.split("/"))

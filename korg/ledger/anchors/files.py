"""Reads and writes files of anchors, one a line: the one in a project's store, or a copy of it."""

from collections.abc import Iterable
from pathlib import Path

from korg.durable import replace_file
from korg.errors import KorgError
from korg.ledger.canonical import Json, canonical
from korg.ledger.reading import read_events

GIT_TIP = "git-tip"
RFC3161 = "rfc3161"


def load_anchors(path: Path) -> list[Json]:
    """The anchors in a file. One that is not there yet holds none."""
    if not path.exists():
        return []
    if not path.is_file():
        raise KorgError(f"{path} is not a regular file.")
    return list(read_events(path))


def add_anchors(path: Path, anchors: Iterable[Json]) -> None:
    """Adds anchors to a file, and keeps those that it holds."""
    kept = distinct([*load_anchors(path), *anchors])
    replace_file(path, b"".join(canonical(anchor) + b"\n" for anchor in kept))


def distinct(anchors: Iterable[Json]) -> list[Json]:
    return list({canonical(anchor): anchor for anchor in anchors}.values())

"""Marks for the objects that `korg forget` erased, so that a reader can tell them from damage."""

from collections.abc import Iterable
from pathlib import Path

from korg.durable import create_file


def mark_erased(store: Path, oids: Iterable[str]) -> None:
    for oid in oids:
        create_file(store / "forgotten" / oid, b"")


def is_marked(store: Path, oid: str) -> bool:
    return (store / "forgotten" / oid).exists()


def marked(store: Path) -> list[str]:
    return [mark.name for mark in store.glob("forgotten/[0-9a-f]*")]

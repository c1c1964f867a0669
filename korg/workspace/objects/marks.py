"""Marks the objects that `korg forget` erased or a push withheld, to tell them from damage."""

from collections.abc import Iterable
from pathlib import Path

from korg.durable import create_file, replace_files


def mark_erased(store: Path, oids: Iterable[str]) -> None:
    for oid in oids:
        create_file(store / "forgotten" / oid, b"")


def is_erased(store: Path, oid: str) -> bool:
    return (store / "forgotten" / oid).exists()


def erased_ids(store: Path) -> list[str]:
    return [mark.name for mark in store.glob("forgotten/[0-9a-f]*")]


def mark_withheld(store: Path, oids: Iterable[str]) -> None:
    replace_files({store / "withheld" / oid: b"" for oid in oids})


def is_withheld(store: Path, oid: str) -> bool:
    return oid.isalnum() and (store / "withheld" / oid).exists()

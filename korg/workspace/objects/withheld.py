"""Marks for the objects that a pulled history never got, so that they are not taken for damage."""

from collections.abc import Iterable
from pathlib import Path

from korg.durable import replace_files


def mark_withheld(store: Path, oids: Iterable[str]) -> None:
    replace_files({store / "withheld" / oid: b"" for oid in oids})


def is_withheld(store: Path, oid: str) -> bool:
    return oid.isalnum() and (store / "withheld" / oid).exists()

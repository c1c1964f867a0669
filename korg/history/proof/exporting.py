"""Copies a project's ledger as it stood at one moment, while writers go on."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from korg.durable import staged
from korg.errors import KorgError
from korg.history.events import AnyEvent, body_of
from korg.history.read import forgotten
from korg.home import korg_home
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json, canonical
from korg.ledger.head import Head
from korg.ledger.ledger import Ledger
from korg.ledger.reading import line_entry, read_lines
from korg.ledger.untrusted import as_hex
from korg.spelling import real_path

_HOLDS = (
    "every session's prompts, model replies, commands, results and file paths, {long}, and "
    "whatever text of a file a call read, wrote or printed. It holds no snapshot. Known secrets "
    "were redacted when they were recorded; others may remain."
)


@dataclass
class LedgerCopy:
    head: Head | None
    events: int = 0
    tip: str | None = None
    # The hashes of the blobs that its events name, and of those among them that the store lacks,
    # by damage or because `korg forget` erased them.
    blobs: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)


def export_ledger(ledger: Ledger, target: IO[bytes], *, with_blobs: bool) -> Json:
    """Writes the ledger, or an archive with its blobs too, and describes what was written."""
    copy = (archive_ledger if with_blobs else copy_ledger)(ledger, target)
    return {
        "event_count": copy.events,
        "tip": copy.tip,
        "blobs": len(copy.blobs) - len(copy.missing) - len(copy.forgotten) if with_blobs else 0,
        "missing_blobs": copy.missing,
        "forgotten_blobs": copy.forgotten,
        "holds": _HOLDS.format(long="in full" if with_blobs else "except values over 1 KiB"),
    }


def copy_ledger(ledger: Ledger, target: IO[bytes]) -> LedgerCopy:
    """Copies every line, damaged ones too, as evidence. A torn last line was never an event."""
    size, head = ledger.extent()
    copy = LedgerCopy(head if isinstance(head, Head) else None)
    with ledger.path.open("rb") as file:
        for number, line in read_lines(file, size):
            envelope = line_entry(number, line).event
            if envelope or line.endswith(b"\n"):
                target.write(line)
                copy.events += 1
                copy.tip = as_hex(envelope.get("entry_hash"))
                named = body_of(ledger.texts.event(envelope)).read_as(AnyEvent).payload_refs
                copy.blobs.update(blob.sha256 for blob in named if as_hex(blob.sha256))
    return copy


def copy_texts(ledger: Ledger, target: IO[bytes]) -> None:
    """Call it after `copy_ledger`, so that every event copied has its texts."""
    with suppress(FileNotFoundError), ledger.texts.path.open("rb") as file:
        shutil.copyfileobj(file, target)


def archive_ledger(ledger: Ledger, target: IO[bytes]) -> LedgerCopy:
    """A zip file with the ledger, its texts, head and blobs, laid out as in the store."""
    with ZipFile(target, "w", ZIP_DEFLATED) as archive:
        with archive.open(ledger.path.name, "w", force_zip64=True) as member:
            copy = copy_ledger(ledger, member)
        if ledger.texts.size():
            with archive.open(ledger.texts.path.name, "w", force_zip64=True) as member:
                copy_texts(ledger, member)
        if copy.head:
            archive.writestr("head.json", canonical(vars(copy.head)) + b"\n")
        erased: set[str] = set()
        # The list of what was forgotten may itself be a missing blob.
        with suppress(MissingBlob):
            erased = forgotten(ledger)[1]
        for sha256 in sorted(copy.blobs):
            name = ledger.blobs.path(sha256).relative_to(ledger.path.parent)
            try:
                archive.writestr(str(name), ledger.blobs.get(sha256))
            except MissingBlob:
                (copy.forgotten if sha256 in erased else copy.missing).append(sha256)
    return copy


@contextmanager
def whole_file(path: Path, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """Opens a file that appears at `path`, for this user only, once the block has written it."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise KorgError(f"{path.parent} is not a folder that you can write to.", "Name another.")
    if real_path(path.parent).is_relative_to(korg_home()):
        raise KorgError(f"{path} is in korg's own folder.", "Name a file elsewhere.")
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise KorgError(f"{path} is not a plain file.", "Name the file to write.")
    if path.exists() and not overwrite:
        raise KorgError(f"{path} exists.", "Name another file, or replace it with --force.")
    # Unlike a rename, a link fails if the file has appeared meanwhile.
    with staged(path, os.replace if overwrite else os.link) as file:
        yield file

"""Checks the texts beside a journal against its lines, and notes what was forgotten."""

import os
from contextlib import suppress
from itertools import islice
from typing import IO

import msgspec

from korg.ledger.events import FORGOTTEN
from korg.ledger.reading import REFUSED, read_lines
from korg.ledger.texts import Texts, name_of
from korg.ledger.verify.verdict import Verdict
from korg.text import count, some


class _SkimmedBody(msgspec.Struct, gc=False):
    event_type: str


class _SkimmedLine(msgspec.Struct, gc=False):
    seq_id: int
    event: _SkimmedBody
    texts: tuple[int, int] = (0, 0)


_skim = msgspec.json.Decoder(_SkimmedLine).decode
_FORGOTTEN = f'"{FORGOTTEN}"'.encode()


def check_texts(journal: IO[bytes], texts: Texts, verdict: Verdict) -> None:
    """A changed text is a problem. Only `--deep` asks whether a blank one was forgotten."""
    if not verdict.valid:
        return
    forgotten, absent = [], 0
    journal.seek(0)
    with open(texts.path if texts.path.is_file() else os.devnull, "rb") as file:
        end = os.fstat(file.fileno()).st_size
        for _, line in islice(read_lines(journal), verdict.event_count):
            if b'"texts"' not in line and _FORGOTTEN not in line:
                continue
            # Another program's event may have any shape.
            with suppress(*REFUSED):
                skimmed = _skim(line)
                seq, (offset, size) = skimmed.seq_id, skimmed.texts
                if skimmed.event.event_type == FORGOTTEN:
                    forgotten.append(str(seq))
                if offset + size > end:
                    absent += 1
                elif offset >= 0 and size > 0:
                    check_openings(seq, line, os.pread(file.fileno(), size, offset), verdict)
    if not verdict.valid:
        verdict.hint = (
            f"{texts.path.name} must be as korg wrote it, to the byte: converted line ends or a "
            "byte order mark also fail. `korg export --blobs` writes a zip that keeps it so."
        )
    if forgotten:
        verdict.notes.append(f"Text or files were forgotten, as seq {some(forgotten)} records.")
    if absent:
        verdict.notes.append(
            f"Not checked: the texts of {count(absent, 'event')}, which are not beside the ledger."
        )


def check_openings(seq: int | None, line: bytes, stored: bytes, verdict: Verdict) -> None:
    """Each opening that is `stored` for an event must be one that its line names."""
    # Erasing begins at an opening's first byte.
    openings = (each for each in stored.split(b"\n") if each[:1].strip())
    if any(name_of(each).encode() not in line for each in openings):
        verdict.fail("store", f"seq {seq}: text hash mismatch (content was tampered)")

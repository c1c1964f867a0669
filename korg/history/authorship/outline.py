"""Which events changed which paths, skimmed from the ledger's file.

A read through the ledger hashes each event again, which costs many times more. So blame finds
its few events here, and reads only those there.
"""

from codecs import BOM_UTF8
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from korg.ledger.index import Progress
from korg.ledger.ledger import Ledger
from korg.ledger.reading import read_lines


class Body(msgspec.Struct, gc=False):
    event_type: str
    # As stored: a list, or the reference to a blob that holds one.
    changes: Any = None
    after: msgspec.Raw = msgspec.Raw()
    target_seq_id: Any = None


class _Metadata(msgspec.Struct):
    branch_id: str


class Outline(msgspec.Struct):
    seq_id: int
    event: Body
    metadata: _Metadata


_decode = msgspec.json.Decoder(Outline).decode


def outlines(ledger: Ledger, branch: str) -> list[Outline]:
    """The events that hold a snapshot of `branch` and list their changes, oldest first."""
    return _skim(ledger.path, ledger.progress())[branch]


@lru_cache(maxsize=4)
def _skim(path: Path, checked: Progress) -> dict[str, list[Outline]]:
    """Reads only as far as the chain was checked."""
    found = defaultdict(list)
    with path.open("rb") as file:
        for _, line in read_lines(file, checked.end):
            if b'"changes"' in line:
                outline = _decode(line.removeprefix(BOM_UTF8))
                if outline.event.after and outline.event.changes is not None:
                    found[outline.metadata.branch_id].append(outline)
    return found

"""The resident's side of `history/restore/borrowing.py`: it takes snapshots for a restore."""

import marshal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from korg.capture.resident.handler import Handler
from korg.durable import Lock
from korg.history.restore import lending_lock


class Lender:
    """It records nothing and never takes the project's lock, which the borrower holds."""

    def __init__(self, store: Path, handler: Handler) -> None:
        self._handler, self._at_work = handler, Lock(lending_lock(store))

    def reply(self, details: Any, has_left: Callable[[], bool]) -> bytes:
        """The snapshot that was asked for. Without one, the borrower scans for itself."""
        # That scan meets the same fault, and reports it.
        with suppress(Exception), self._at_work.held():
            root, linked, settings, checked = details
            folder = self._handler.folders[Path(root)]
            is_alike = (folder.linked, repr(folder.settings)) == (linked, settings)
            if is_alike and folder.has_scanned() and not (folder.is_distrusted() or has_left()):
                # A turn that was interrupted had no stop hook, which would have begun a check.
                if checked and (Path(root) in self._handler.mid_turn or folder.has_blind_spots()):
                    folder.begin_check(None)
                # A preview records nothing, so the findings stay due.
                as_of = folder.take_in_check() if checked else None
                return marshal.dumps((astuple(folder.snapshot()), as_of))
        return b""

"""The resident's side of `history/restore/borrowing.py`: it takes snapshots for a restore."""

import marshal
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from korg.capture.resident.handler import Handler
from korg.checkouts import innermost
from korg.durable import Lock
from korg.history.restore import CHECK, lending_lock
from korg.workspace.scan import WatchedFolder


class Lender:
    """It records nothing and never takes the project's lock, which the borrower holds."""

    def __init__(self, store: Path, handler: Handler) -> None:
        self._handler, self._at_work = handler, Lock(lending_lock(store))
        # When the last check of each folder began.
        self._checked: dict[Path, float] = {}

    def reply(self, kind: str, details: Any, has_left: Callable[[], bool]) -> bytes:
        """The snapshot that was asked for. Without one, the borrower scans for itself."""
        folders = self._handler.folders
        # That scan meets the same fault, and reports it.
        with suppress(Exception), self._at_work.held():
            if kind == CHECK:
                if root := innermost(folders, Path(details)):
                    self._check(folders[root])
                return b""
            root, linked, settings, since = details
            folder = folders[Path(root)]
            is_alike = (folder.linked, repr(folder.settings)) == (linked, settings)
            if is_alike and folder.has_scanned() and not (folder.is_distrusted() or has_left()):
                if since is not None:
                    if self._checked.get(folder.root, -math.inf) < since:
                        self._check(folder)
                    folder.finish_check()
                return marshal.dumps(astuple(folder.snapshot()))
        return b""

    def _check(self, folder: WatchedFolder) -> None:
        began = time.monotonic()
        folder.begin_check(None)
        folder.check(bool)
        self._checked[folder.root] = began

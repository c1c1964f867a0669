"""Scratch space for commands. Its name says whose it is, so a killed run's can be removed later.

It lies in the temporary folder and not in the store, as tools put sockets there, and a socket's
path must be short.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from korg.workspace.git.checkout import remove_all


def new_scratch(owner: Path | None) -> tempfile.TemporaryDirectory[str]:
    prefix = _prefix(owner) if owner else "korg-"
    return tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)


def remove_scratch(owner: Path) -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_prefix(owner)}*"):
        with suppress(OSError):
            if path.lstat().st_uid == os.getuid():
                remove_all(path)


def _prefix(owner: Path) -> str:
    return f"korg-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:10]}-"

"""Where a Mac's watcher makes the files that show how far its events have got."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from korg.home import korg_home
from korg.spelling import real_path


def cookie_place(root: Path) -> Path | None:
    """A folder outside `root` but on its volume, as the events of two volumes have no order."""
    root = real_path(root)
    volume = next(path for path in (root, *root.parents) if path.is_mount())
    scratch = volume / f".TemporaryItems/folders.{os.getuid()}"
    for place in map(real_path, (korg_home(), Path(tempfile.gettempdir()), scratch)):
        with suppress(OSError):
            is_beside = place.stat().st_dev == root.stat().st_dev and not place.is_relative_to(root)
            if is_beside and os.access(place, os.W_OK):
                return place
    return None

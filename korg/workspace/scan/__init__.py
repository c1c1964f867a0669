"""Turns a folder on disk into a stored snapshot."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .cache import Cache, load_cache
    from .cookies import cookie_place
    from .copies import (
        INDEX,
        SPECIAL,
        Copies,
        Copy,
        places_of,
        read_copies,
        take_copies,
        write_copies,
    )
    from .counting import too_many_files
    from .folder import Folder
    from .listing import is_ignored, list_files
    from .storing import Progress
    from .surroundings import Surroundings, Tracked, surroundings_of
    from .visit import LEFTOVER, UNREADABLE
    from .walk import Scan
    from .watched import WatchedFolder
else:
    __getattr__ = lazy_exports(__name__)

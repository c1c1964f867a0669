"""Copying histories between machines through a git remote. docs/formats.md gives the layout."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .pull import Pulled, pull_histories
    from .push import Outgoing, Push, plan_push, send
    from .remote import open_remote
    from .restoring import SyncRestore
    from .route import route_to
else:
    __getattr__ = lazy_exports(__name__)

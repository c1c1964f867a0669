"""Runs workers on a Dask cluster. Nothing imports Dask until a run asks for one."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .connection import connect
    from .mirror import public_tree
    from .remote import RemoteWorker
else:
    __getattr__ = lazy_exports(__name__)

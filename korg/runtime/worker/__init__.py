"""Runs workers as subprocesses. A worker writes no ledger: it reports each call to its leader."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .process import Launcher, WorkerLost, WorkerProcess
else:
    __getattr__ = lazy_exports(__name__)

"""Finds the step that broke a command. It records no event."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .search import Bisection, bisect
    from .trials import FolderState, Trial, TrialCommand
else:
    __getattr__ = lazy_exports(__name__)

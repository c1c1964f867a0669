"""The `deterministic` provider searches for one small edit that makes the check pass."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .rivals import search_approach
    from .search import search_repair
else:
    __getattr__ = lazy_exports(__name__)

"""Runs an outside agent as the builder, through its `headless` part."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .builder import build_outside
    from .running import ClientRun
else:
    __getattr__ = lazy_exports(__name__)

"""Plays `korg demo` on a bundled sample project."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .sample import copy_sample, sample_for
    from .script import PRIVATE, SOURCE, demo_agent
else:
    __getattr__ = lazy_exports(__name__)

"""The WASM back end: Python and WASI programs under wasmtime, the same on every system."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .backend import BACKEND
    from .layout import why_refused
else:
    __getattr__ = lazy_exports(__name__)

"""Confines the commands that a model runs, with the back end that works on this machine."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .choosing import (
        BACKENDS,
        backend_named,
        backends_here,
        choose_sandbox,
        confinement,
        usual_obstacle,
    )
    from .consent import NoSandbox, require_consent
    from .protocol import Backend, Obstacle, Request
    from .requests import base_request, forbidden_paths, history_paths, unreadable_paths
    from .wasm import why_refused
else:
    __getattr__ = lazy_exports(__name__)

"""korg: the flight recorder, undo button and proof for AI coding agents.

What this module exports is the public API, which docs/python.md lists. Every other is internal.
"""

import sys

__version__ = "0.2.0"

__all__ = [
    "Change",
    "Event",
    "KorgError",
    "Project",
    "Prompt",
    "Refusal",
    "Rewind",
    "Session",
    "Step",
    "Verification",
    "open_project",
]

# Every command and hook imports this module, so it loads nothing itself, not even `typing`.
TYPE_CHECKING = False

_USE_WSL = "korg does not run on Windows itself: use it in WSL (`wsl --install`)."

if TYPE_CHECKING:
    from korg.api import (
        Change,
        Event,
        KorgError,
        Project,
        Prompt,
        Refusal,
        Rewind,
        Session,
        Step,
        Verification,
        open_project,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'korg' has no attribute {name!r}")
        if sys.platform == "win32":
            raise ImportError(_USE_WSL)
        from korg import api

        return getattr(api, name)

    def __dir__():
        return [*__all__, "__version__"]

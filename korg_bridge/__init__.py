"""korg 0.1's Python module: it records calls in one JSON array. docs/python.md describes it."""

import sys

if sys.platform == "win32":
    from korg import _USE_WSL

    raise ImportError(_USE_WSL)

from korg_bridge._bridge import Bridge
from korg_bridge._journal import CausalityError, JournalError

# The version of korg 0.1's module whose calls these are.
__version__ = "0.3.3"

__all__ = ["Bridge", "CausalityError", "JournalError", "__version__"]

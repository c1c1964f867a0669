"""Passive capture: forward a client's model traffic, and record what it shows."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .forwarding import Proxy, upstream_url
    from .recorder import ProxyRecorder
else:
    __getattr__ = lazy_exports(__name__)

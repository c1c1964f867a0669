"""Does each persona's job, with a model or without one."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .benjamin import build
    from .captain import plan
    from .evaluator import inspect, measure
    from .harper import explore
    from .lucas import integrate
else:
    __getattr__ = lazy_exports(__name__)

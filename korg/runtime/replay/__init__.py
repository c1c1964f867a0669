"""Carries out a recorded run again without its model, and compares it step by step."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .result import ReplayResult, StepRemark
    from .run import Replay
else:
    __getattr__ = lazy_exports(__name__)

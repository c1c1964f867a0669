"""Turns a stored snapshot back into files on disk."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .builds import Builds
    from .copies import LaterEdits, Sides, plan_named
    from .disk_view import losses, vanished_since
    from .plan import ROOT, NamedPlan, Outdated, RestorePlan, Work, refusal
    from .planner import plan_restore
    from .recovery import is_restored, plan_recovery
    from .reversal import Clash, Reversal
    from .writer import restore, restore_named
else:
    __getattr__ = lazy_exports(__name__)

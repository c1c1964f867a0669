"""Runs a campaign: plans, builds in worktrees, measures, and lands only what passes."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .arena import judge
    from .building import Attempt
    from .conclusion import conclude_in_place
    from .follow_up import carried_work, earlier_prompts
    from .guide import gather_guide
    from .planning import as_given
    from .preparation import runnable
    from .rounds import Campaign
else:
    __getattr__ = lazy_exports(__name__)

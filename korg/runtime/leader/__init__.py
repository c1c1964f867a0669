"""Leads a run: hands out jobs, enforces budgets and the policy, and records every event."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .attestation import Attestation, attest, built_tree, tree_without_change
    from .budget import RunBudget, Spending
    from .cost import recorded_prices
    from .dispatcher import Dispatcher, SideWork, WorkResult
    from .gate import PolicyGate, denial, with_denial
    from .hunks import Hunk, hunks_of, is_part_of, tree_with
    from .leader import Leader, RunStart, Stopped, without_environment
    from .notes import with_notes
    from .order import Order, check_order
    from .remarks import SentBack
    from .report import RunReport, report_on
    from .scratch import scratch_files
    from .tape import ModelAnswer, Tape, ToolUse, fingerprint, read_tapes, tree_after
    from .worktrees import (
        SERVICES,
        RunWorktrees,
        perform_service,
        put_back,
        put_tree,
        temporary_worktrees,
        unwatched,
    )
else:
    __getattr__ = lazy_exports(__name__)

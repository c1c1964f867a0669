"""Finds and runs the command that tests a project, and judges a change by it, test by test."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .comparison import (
        WHOLE_CHECK,
        Comparison,
        compare,
        compare_without_goal,
        is_by_name,
        passed_in,
        unsteady,
    )
    from .detect import detect_check
    from .failures import BROKEN, UNCOUNTED, badness, failing_tests
    from .narrowing import checks_by_file
    from .run import doubt_about, run_check, sandbox_refusal, weakened
    from .tests import is_test, original_tests
else:
    __getattr__ = lazy_exports(__name__)

"""Finds and runs the command that tests a project, and notices when a change weakens the tests."""

# mypy: implicit-reexport
from korg.exports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .detect import detect_check
    from .narrowing import checks_by_file
    from .run import BROKEN, UNCOUNTED, badness, doubt_about, failing_tests, run_check, weakened
    from .tests import is_test, original_tests
else:
    __getattr__ = lazy_exports(__name__)

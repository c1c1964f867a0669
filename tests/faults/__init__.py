"""Its helpers hold most of the assertions, so pytest must explain theirs too."""

import pytest

pytest.register_assert_rewrite("tests.faults.operations", "tests.faults.scenes")

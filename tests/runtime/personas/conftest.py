import pytest

from tests.support.duties import Desk, unit_test
from tests.support.projects import BUGGY


@pytest.fixture
def desk(folder):
    """A project with one bug, and a way to give a persona a job in it."""
    desk = Desk(folder)
    desk.write({"calc.py": BUGGY, "test_calc.py": unit_test("calc", "add(2, 3) == 5")})
    return desk

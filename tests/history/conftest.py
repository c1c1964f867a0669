import pytest

from korg.history.verification import verify_project
from tests.history.recordings import session

pytest.register_assert_rewrite("tests.history.worlds", "tests.history.world_travels")


@pytest.fixture
def recorder(folder):
    """Whatever a test records with it must verify."""
    with session(folder) as recorder:
        yield recorder
        if recorder.ledger.last():
            verdict = verify_project(recorder.project)
            assert verdict.valid, verdict

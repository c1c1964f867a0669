import pytest

from korg.history.proof.verification import verify_project
from tests.history.recordings import session
from tests.support.machines import Machine, bare

pytest.register_assert_rewrite("tests.history.worlds", "tests.history.world_travels")


@pytest.fixture
def recorder(folder):
    """Whatever a test records with it must verify."""
    with session(folder) as recorder:
        yield recorder
        if recorder.ledger.last():
            verdict = verify_project(recorder.project)
            assert verdict.valid, verdict


@pytest.fixture
def remote(tmp_path):
    return bare(tmp_path / "remote.git")


@pytest.fixture
def ann(tmp_path, remote, korg):
    return Machine(tmp_path / "ann", remote, korg, {"app.py": "one\n", ".gitignore": ".env\n"})


@pytest.fixture
def bob(tmp_path, remote, korg):
    return Machine(tmp_path / "bob", remote, korg, {"mine.txt": "mine\n"})

import pytest

from korg.history.project.stores import open_project
from korg.history.proof.verification import verify_project


@pytest.fixture
def project(folder):
    """Whatever a test imports into it must verify."""
    with open_project(folder) as project:
        yield project
        if project.ledger.last():
            verdict = verify_project(project)
            assert verdict.valid, verdict

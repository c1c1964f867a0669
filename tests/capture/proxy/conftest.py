import pytest

from tests.support.proxying import proxying, scripted_upstream


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        yield server


@pytest.fixture
def proxy(folder, upstream):
    with proxying(folder, upstream) as client:
        yield client

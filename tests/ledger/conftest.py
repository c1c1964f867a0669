from contextlib import closing

import pytest

from tests.ledger.stores import open_ledger


@pytest.fixture
def store(tmp_path):
    path = tmp_path / "store"
    path.mkdir(mode=0o700)
    return path


@pytest.fixture
def ledger(store):
    with closing(open_ledger(store)) as ledger:
        yield ledger

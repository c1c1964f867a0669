import pytest

from korg.ledger.verify import Options, verify_file
from tests.ledger.verify.chains import save


@pytest.fixture
def verify(tmp_path):
    return lambda content, **options: verify_file(
        save(tmp_path / "input", content), Options(**options)
    )

import pytest

from korg.ledger.verify.files import verify_file
from korg.ledger.verify.verdict import Options
from tests.ledger.verify.chains import save


@pytest.fixture
def verify(tmp_path):
    return lambda content, **options: verify_file(
        save(tmp_path / "input", content), Options(**options)
    )

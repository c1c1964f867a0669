import pytest

from tests.support.sandboxes import lend_wasm_image


@pytest.fixture(autouse=True)
def compiled(home):
    lend_wasm_image()

import os
from typing import NamedTuple

import pytest


class Ollama(NamedTuple):
    url: str
    model: str


@pytest.fixture
def ollama():
    """The real server and model that .ci/live started."""
    if "KORG_TEST_OLLAMA_URL" not in os.environ:
        pytest.skip("KORG_TEST_OLLAMA_URL is not set: run .ci/live")
    return Ollama(os.environ["KORG_TEST_OLLAMA_URL"], os.environ["KORG_TEST_OLLAMA_MODEL"])

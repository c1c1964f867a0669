import os
from typing import NamedTuple

import pytest

from tests.support.clients import CLIENTS
from tests.support.clients_server import ClientServer
from tests.support.residents import stop_residents


class Ollama(NamedTuple):
    url: str
    model: str


@pytest.fixture
def ollama():
    """The real server and model that .ci/live started."""
    if "KORG_TEST_OLLAMA_URL" not in os.environ:
        pytest.skip("KORG_TEST_OLLAMA_URL is not set: run .ci/live")
    return Ollama(os.environ["KORG_TEST_OLLAMA_URL"], os.environ["KORG_TEST_OLLAMA_MODEL"])


@pytest.fixture(params=CLIENTS)
def client(request, home, repo):
    """Each real agent client in turn, offline, in `repo`. Fill `client.server.scripts`."""
    with ClientServer() as server:
        yield CLIENTS[request.param](home, repo, server)
    stop_residents()

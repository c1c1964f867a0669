from contextlib import ExitStack

import pytest

from tests.support.watchers import WATCHERS, use_watcher
from tests.workspace.scan.watching import Watched


@pytest.fixture(params=WATCHERS)
def watcher(request, monkeypatch):
    use_watcher(request.param, monkeypatch)


@pytest.fixture
def watch(watcher):
    with ExitStack() as stack:

        def start(space):
            folder = Watched(space.root, space.store, space.settings, space.cache, restorable=True)
            stack.callback(folder.close)
            folder.snapshot()
            return folder

        yield start

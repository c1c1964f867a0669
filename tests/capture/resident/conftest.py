import shutil
import sys
from functools import partial

import pytest

from tests.support.residents import PACKAGE, Hooked, stop_residents

AS_ON_MACOS = """
if os.environ.get("KORG_TEST_WATCHER") == "watchdog":
    import psutil
    from korg.workspace.scan.stream_watcher import StreamWatcher as SystemWatcher
    psutil.process_iter = list
"""


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A copy of korg that tests may upgrade. Its direct hook says on stderr that it ran."""
    copy = shutil.copytree(PACKAGE, tmp_path_factory.mktemp("installed") / "korg")
    with open(copy / "capture/hooks/__main__.py", "a") as file:
        file.write('    print("direct", end="", file=sys.stderr)\n')
    if sys.platform == "linux":
        with open(copy / "workspace/scan/watched.py", "a") as file:
            file.write(AS_ON_MACOS)
    return copy


@pytest.fixture
def hooked(installed, monkeypatch):
    """Makes agents that run the installed command, each hook as a process."""
    monkeypatch.delenv("KORG_RESIDENT")
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    yield partial(Hooked, installed=installed)
    stop_residents()


@pytest.fixture
def agent(hooked, repo):
    """Its resident is running."""
    return hooked(repo).warm()

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

import korg
from korg.agents.registry import agent_named
from korg.capture.resident.sockets import resident_pid, start
from korg.history.project.projects import project_at
from tests.support.hooking import Agent
from tests.support.residents import stop_residents, until

PACKAGE = Path(korg.__file__).parent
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

    class Hooked(Agent):
        def __init__(self, folder, client="claude"):
            super().__init__(folder, client)
            command = shlex.split(agent_named(client, "setup").setup.command(everywhere=False))
            command = command[command.index("-S") - 1 :]
            self.command = [word.replace(str(PACKAGE), str(installed)) for word in command]
            self.direct = 0

        def launch(self, event, **fields):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(self.command, cwd=self.folder, **pipes)
            with process.stdin as stdin:
                stdin.write(self.payload(event, **fields))
            process.stdin = None
            return process

        def finish(self, process):
            told, self.said = process.communicate(timeout=60)
            assert process.returncode == 0, self.said
            self.direct += self.said.endswith(b"direct")
            return json.loads(told) if told else None

        def send(self, event, **fields):
            return self.finish(self.launch(event, **fields))

        def pid(self):
            return resident_pid(project_at(self.folder))

        def warm(self):
            with chdir(self.folder):
                start(project_at(self.folder))
            until(self.pid)
            return self

        def wait_until_blocked(self):
            if sys.platform != "linux":
                pytest.skip("only Linux says who waits for a lock")
            waiting = f"-> FLOCK ADVISORY WRITE {self.pid()} "
            until(lambda: waiting in " ".join(Path("/proc/locks").read_text().split()))

    yield Hooked
    stop_residents()


@pytest.fixture
def agent(hooked, repo):
    """Its resident is running."""
    return hooked(repo).warm()

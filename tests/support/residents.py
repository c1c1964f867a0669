"""Hooks that go through resident recorders, waiting for those, and leaving none behind."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path

import psutil
import pytest

import korg
from korg.agents.registry import agent_named
from korg.capture.resident.sockets import resident_pid, start
from korg.history.project.projects import project_at
from korg.home import korg_home
from tests.support.hooking import Agent

PACKAGE = Path(korg.__file__).parent
# Runs its arguments with no new privileges, and forbidden to make block devices.
LANDLOCKED = """
import ctypes, os, struct, sys
libc, make_block, refer = ctypes.CDLL(None), 1 << 11, 1 << 13
rules = libc.syscall(444, struct.pack("Q", make_block | refer), 8, 0)
assert libc.syscall(445, rules, 1, struct.pack("Qi", refer, os.open("/", os.O_PATH)), 0) == 0
assert libc.prctl(38, 1, 0, 0, 0) == libc.syscall(446, rules, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


class Hooked(Agent):
    """Runs the installed command, each hook as a process. `installed` is the korg that it runs."""

    def __init__(self, folder, client="claude", installed=PACKAGE):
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
            # A resident that was just killed may still hold its lock.
            until(lambda: self.pid() or start(project_at(self.folder)))
        return self

    def wait_until_blocked(self):
        if sys.platform != "linux":
            pytest.skip("only Linux says who waits for a lock")
        waiting = f"-> FLOCK ADVISORY WRITE {self.pid()} "
        until(lambda: waiting in " ".join(Path("/proc/locks").read_text().split()))


def confinement():
    """The start of a command line for a sandbox that forbids next to nothing, not even sockets."""
    if sys.platform == "darwin":
        return ["/usr/bin/sandbox-exec", "-p", "(version 1) (allow default)"]
    confined = [sys.executable, "-c", LANDLOCKED]
    if subprocess.run([*confined, "/bin/true"]).returncode:
        pytest.skip("Landlock does not work here")
    return confined


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def residents():
    """The pids of those of this test's KORG_HOME and of their parents, listening or not."""
    wanted, found = f"\0korg.capture.resident\0{korg_home()}/", []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if wanted in "\0".join(process.cmdline()):
                found.append(process.pid)
    return found


def parent_of(pid):
    """None for an orphan, so that no test signals the process that adopted it."""
    with suppress(psutil.NoSuchProcess):
        if (parent := psutil.Process(pid).ppid()) in residents():
            return parent
    return None


def stop_residents():
    def are_gone():
        # A parent may have forked since the last look.
        for pid in (found := residents()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not found

    until(are_gone)

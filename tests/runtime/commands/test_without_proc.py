"""The way that macOS takes, with `ps` in place of /proc and a subreaper, run on any system."""

import os
import subprocess
import sys
import tempfile

import pytest

from korg.runtime.commands import process, shell, supervisor
from tests.runtime.commands.test_processes import DAEMON, daemon_is_dead

START = f"{sys.executable} daemon.py"
READY = "until [ -e ready ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def as_on_a_mac(tmp_path, monkeypatch):
    (tmp_path / "daemon.py").write_text(DAEMON)
    (launcher := tmp_path / "launcher.py").write_text(
        "import ctypes, runpy, subprocess, sys; sys.platform = 'darwin'\n"
        f"runpy.run_path({supervisor.__file__!r}, run_name='__main__')"
    )
    monkeypatch.setattr(process, "_SUPERVISOR", str(launcher))
    for module in (shell, supervisor):
        monkeypatch.setattr(module, "LINUX", False)


def run(command, folder):
    return process.run_process(["/bin/sh", "-c", command], folder, os.environ, 30)


def test_an_orphan_in_a_session_of_its_own_ends_with_the_command_and_nothing_else_does(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert run(f"({START} &); {READY}; exit 3", tmp_path).exit_code == 3
        assert daemon_is_dead(tmp_path)
        assert bystander.poll() is None


def test_the_memory_limit_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "MEMORY_LIMIT", 50 << 20)
    hog = "import time; x = b'x' * (80 << 20); time.sleep(60)"
    assert "memory limit of 50 MiB" in run(f'{sys.executable} -c "{hog}"', tmp_path).output


def test_what_is_left_running_is_listed_and_ended_even_without_its_variables(tmp_path):
    commands = shell.Shell(list, tmp_path, os.environ, tmp_path)
    try:
        assert commands.run("true", 30).exit_code == 0
        assert commands.running() == {}
        commands.run(f"env -i /bin/sh -c '{START}; :' & {READY}", 30)
        outer, inner = sorted(commands.running().values(), key=len, reverse=True)
        assert (outer, inner.endswith(" daemon.py")) == (f"/bin/sh -c {START}; :", True)
    finally:
        commands.close()
    assert daemon_is_dead(tmp_path)


def test_scratch_space_leaves_room_for_a_sockets_name(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", f"/var/folders/ab/{'c' * 30}/T")
    with process.new_scratch(tmp_path) as scratch:
        assert len(f"/private{scratch}/tmp/pymp-12345678/listener-12345678") < 104
        process.remove_scratch(tmp_path)
        assert not os.path.exists(scratch)

import fcntl
import signal
import subprocess
import sys
import time
import tracemalloc

import pytest

from korg.runtime.commands import process
from korg.runtime.commands.runner import Runner
from tests.support.folders import write

# A daemon in a session of its own. Its lock is free exactly when it is dead.
DAEMON = """
import fcntl, os, time
os.setsid()
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
open("ready", "w").close()
time.sleep(100)
"""
START_DAEMON = "(python daemon.py &); until [ -e ready ]; do sleep 0.02; done; echo started"


@pytest.fixture
def runner(folder, sandbox):
    write(folder, {"daemon.py": DAEMON})
    with Runner(folder, folder, sandbox=sandbox) as entered:
        yield entered


def daemon_is_dead(folder):
    with open(folder / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_output_and_exit_code_are_the_commands_and_stdin_is_empty(runner):
    ran = runner.run(r"echo out; cat; echo err >&2; printf '\377'; exit 3", 30)
    assert (ran.exit_code, ran.output, ran.timed_out) == (3, "out\nerr\n\ufffd", False)


def test_death_by_signal_is_a_failure(runner):
    assert runner.run("kill -9 $$", 30).exit_code == 137


def test_a_closed_pipe_ends_its_writer_quietly(runner):
    assert runner.run("yes | head -1", 30).output == "y\n"


@pytest.mark.parametrize("command", ["echo \0", "echo " + "x" * 3_000_000], ids=["nul", "huge"])
def test_a_command_that_cannot_start_says_so(runner, command):
    ran = runner.run(command, 30)
    assert ran.exit_code == 126
    assert "cannot start" in ran.output


def test_a_flood_keeps_its_head_and_tail_in_flat_memory(runner):
    tracemalloc.start()
    ran = runner.run("echo first; head -c 100000000 /dev/zero; echo last", 120)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ran.output.startswith("first\n")
    assert ran.output.endswith("last\n")
    assert "[99,968,011 bytes left out]" in ran.output
    assert peak < 2_000_000


def test_a_daemon_that_holds_the_pipe_ends_with_the_command(runner, folder):
    ran = runner.run(START_DAEMON, 60)
    assert (ran.exit_code, ran.output) == (0, "started\n")
    assert daemon_is_dead(folder)


def test_the_time_limit_ends_everything(runner, folder):
    ran = runner.run(f"trap '' TERM; {START_DAEMON}; yes", 2)
    assert (ran.exit_code, ran.timed_out) == (None, True)
    assert ran.output.startswith("started")
    assert daemon_is_dead(folder)


@pytest.mark.parametrize("in_background", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_nothing_outlives_the_caller(folder, sandbox, number, in_background, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    write(folder, {"daemon.py": DAEMON})
    command = f"runner.run({START_DAEMON + '; sleep 100'!r}, 100)"
    if in_background:
        command = f"runner.run_for_model({START_DAEMON!r}, 100, Rules(Policy())); time.sleep(100)"
    script = (
        "import time; from korg.policy import Rules; from korg.settings import Policy\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from pathlib import Path; from korg.runtime.commands.runner import Runner\n"
        f"with Runner(Path.cwd(), Path.cwd(), sandbox={sandbox!r}) as runner:\n"
        f"    {command}"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=folder) as caller:
        eventually((folder / "ready").exists)
        assert not daemon_is_dead(folder)
        caller.send_signal(number)
    eventually(lambda: daemon_is_dead(folder))


def test_using_too_much_memory_stops_a_command_but_reserving_it_does_not(runner, monkeypatch):
    monkeypatch.setattr(process, "MEMORY_LIMIT", 100 << 20)
    hog = runner.run("python -c 'import time; x = b\"x\" * (200 << 20); time.sleep(60)'", 90)
    assert hog.exit_code == 137
    assert "memory limit of 100 MiB" in hog.output
    reserve = "python -c 'import mmap, time; x = mmap.mmap(-1, 500 << 20); time.sleep(0.5)'"
    assert runner.run(reserve, 30).exit_code == 0


def test_keys_and_git_variables_are_withheld(folder, sandbox, monkeypatch):
    withheld = ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "GIT_DIR"]
    withheld += ["npm_config__authToken", "SSH_AUTH_SOCK"]
    kept = ["TOKENIZERS_PARALLELISM", "AUTHOR", "KEYBOARD"]
    for name in withheld + kept:
        monkeypatch.setenv(name, "made-up")
    with Runner(folder, folder, sandbox=sandbox) as runner:
        seen = runner.run("env | grep =made-up | cut -d= -f1", 30).output.split()
    assert sorted(seen) == sorted(kept)


@pytest.mark.parametrize("name", ["builder", "with space"])
def test_paths_are_the_worktrees_in_commands_and_relative_in_output(
    folder, worktree, sandbox, name
):
    write(folder, {"sub/a": "original\n"})
    tree = worktree(name)
    write(tree, {"sub/a": "edited\n"})
    with Runner(folder, tree, sandbox=sandbox) as runner:
        ran = runner.run(f"cat {folder}/sub/a; pwd; realpath sub/a; echo {folder}-other", 30)
    assert ran.output == f"edited\n.\nsub/a\n{folder}-other\n"

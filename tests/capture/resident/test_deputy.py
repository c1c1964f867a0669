"""A reader or a restore runs in a fork of the parent, and nobody can tell the difference."""

import os
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pytest

from tests.support.histories import session
from tests.support.residents import confinement, parent_of, residents, until

# The installed script, which also notes whether it did the work itself.
SCRIPT = """
import sys
from korg.cli.main import main
note = sys.argv.pop(1)
try:
    main()
finally:
    with open(note, "w") as file:
        file.write("alone" if "korg.cli.calling" in sys.modules else "fork")
"""
ALONE = {"KORG_RESIDENT": "0"}


@pytest.fixture
def start(agent, tmp_path):
    def start(line, variables=None, before=(), **how):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*before, sys.executable, "-P", "-c", SCRIPT, tmp_path / "way", *line.split()]
        how = pipes | {"cwd": agent.folder, "env": os.environ | (variables or {})} | how
        return subprocess.Popen(command, **how)

    agent.prompt()
    agent.step({"größe": "1"})
    return start


@pytest.fixture
def finish(tmp_path):
    def finish(process, way):
        printed = process.communicate(timeout=60)
        assert (tmp_path / "way").read_text() == way
        return process.returncode, *printed

    return finish


def test_a_fork_prints_what_the_command_would_and_keeps_nothing(start, finish, agent, tmp_path):
    (agent.folder / "sub").mkdir()
    odd = {"TZ": "XXX-9", "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "40", "LC_ALL": "C"}
    seen = []
    for line, variables, folder in [
        ("sessions --repo ..", odd, agent.folder / "sub"),
        ("sessions", {}, agent.folder),
        ("prompts --json", {}, agent.folder),
        ("status", {}, tmp_path),
        ("log --session größe", odd, agent.folder),
    ]:
        seen.append(finish(start(line, variables, cwd=folder), "fork"))
        assert seen[-1] == finish(start(line, variables | ALONE, cwd=folder), "alone")
    assert [code for code, _, _ in seen] == [0, 0, 0, 0, 2]
    assert [b"\x1b[" in out + err for _, out, err in seen] == [True, False, False, False, True]


def test_a_terminal_gets_the_same_colours_and_width(start, finish):
    def screen(variables, way):
        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, 47))
        process = start("log", {"TERM": "xterm"} | variables, stdin=theirs, stdout=theirs)
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while more := terminal.read(4096):
                shown += more
        return shown, finish(process, way)

    shown, ending = screen({}, "fork")
    assert b"\x1b[" in shown
    assert (shown, ending) == screen(ALONE, "alone")


def test_a_reader_that_has_left_ends_it_quietly(start, finish):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        for variables, way in (({}, "fork"), (ALONE, "alone")):
            assert finish(start("log", variables, stdout=pipe), way) == (141, None, b"")


def test_signals_reach_the_fork_and_its_death_is_told(start, finish, agent):
    with session(agent.folder) as recorder:
        for number in range(60):
            recorder.prompt(f"Go on {number}. " * 150)
    before = set(residents())

    def blocked(variables=None):
        """Its output is more than a pipe holds."""
        until(lambda: set(residents()) <= before)
        process = start("log --json", variables)
        assert os.read(process.stdout.fileno(), 1) == b"{"
        return process

    for number in (signal.SIGINT, signal.SIGTERM):
        endings = []
        for variables, way in (({}, "fork"), (ALONE, "alone")):
            (process := blocked(variables)).send_signal(number)
            # A fork hears of it a moment later, and must not finish first.
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            endings.append(finish(process, way)[::2])
        assert endings == [(130, b"")] * 2

    with blocked() as process:
        process.kill()
        until(lambda: set(residents()) <= before)

    process = blocked()
    (fork,) = set(residents()) - before
    os.kill(fork, signal.SIGKILL)
    code, out, err = finish(process, "fork")
    assert (code, out.count(b"Go on 59."), b"was killed" in err) == (137, 0, True)


def test_a_restore_runs_in_a_fork(start, finish, agent):
    assert (finish(start("undo"), "fork")[0], (agent.folder / "größe").exists()) == (0, False)
    assert finish(start("redo"), "fork")[0] == 0
    assert (agent.folder / "größe").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_rolls_a_forks_restore_back_and_a_kill_stops_it(start, finish, agent, number):
    files = [agent.folder / f"many/{each:03}" for each in range(400)]
    for text in ("old", "new"):
        agent.prompt()
        agent.step({f"many/{file.name}": text for file in files})
    before, process = set(residents()), start("undo")
    while files[0].read_text() == "new":
        assert process.poll() is None
    process.send_signal(number)
    if number == signal.SIGKILL:
        process.communicate(timeout=60)
        until(lambda: set(residents()) <= before)
        assert {file.read_text() for file in files} == {"old", "new"}
        assert finish(start("rewind --abort"), "fork")[0] == 0
    else:
        for _ in range(3):
            time.sleep(0.005)
            process.send_signal(number)
        assert finish(process, "fork")[0] == 130
    assert {file.read_text() for file in files} == {"new"}
    assert b"interrupted" not in finish(start("status"), "fork")[2]


def test_a_stuck_parent_holds_no_pipe_and_prints_nothing_later(start, finish, agent, tmp_path):
    expected, parent = finish(start("log"), "fork"), parent_of(agent.pid())
    os.kill(parent, signal.SIGSTOP)
    assert finish(start("log"), "alone") == expected
    with open(tmp_path / "out", "wb") as file:
        finish(start("log", stdout=file), "alone")
    os.kill(parent, signal.SIGCONT)
    assert finish(start("log"), "fork") == expected
    assert (tmp_path / "out").read_bytes() == expected[1]


def test_what_a_fork_could_do_differently_is_left_to_the_command(start, finish, installed):
    expected = finish(start("log"), "fork")
    assert finish(start("log", {"PYTHONUTF8": "1"}), "alone") == expected
    assert finish(start("log /dev/fd/63"), "alone")[0] == 2
    (installed / "cli/log.py").touch()
    assert finish(start("log"), "alone") == expected


def test_a_fork_keeps_to_its_callers_limits(start, finish, tmp_path):
    limited = "sh", "-c", 'ulimit -f 1 && exec "$@"', "sh"
    assert len(finish(start("log --json"), "fork")[1]) > 1024
    with open(tmp_path / "out", "wb") as file:
        assert finish(start("log --json", before=limited, stdout=file), "fork")[0] == 2
    assert (tmp_path / "out").stat().st_size <= 1024


def test_a_confined_command_runs_by_itself(start, finish):
    assert finish(start("log", before=confinement()), "alone")[0] == 0

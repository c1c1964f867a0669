"""On Windows, here only simulated, each way into korg says to use WSL."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
ADVICE = "korg does not run on Windows itself: use it in WSL (`wsl --install`)."
POSIX_ONLY = ["fcntl", "termios", "pwd", "grp", "resource", "pty", "tty"]
WINDOWS = f"import runpy, sys; sys.platform = 'win32'; sys.modules |= dict.fromkeys({POSIX_ONLY})\n"
PROGRAMS = {"python -m korg": "runpy.run_module('korg', run_name='__main__')"} | {
    name: "from {} import {} as main; main()".format(*target.split(":"))
    for name, target in PROJECT["scripts"].items()
}


def on_windows(code):
    command = [sys.executable, "-P", "-c", WINDOWS + code]
    return subprocess.run(command, input="", capture_output=True, text=True)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_says_one_line(program):
    done = on_windows(PROGRAMS[program])
    assert (done.returncode, done.stdout, done.stderr) == (2, "", f"{ADVICE}\n")


@pytest.mark.parametrize(
    "code",
    ["import korg; korg.open_project('.')", "from korg import Project", "import korg_bridge"],
)
def test_the_api_raises_an_import_error(code):
    assert on_windows(code).stderr.splitlines()[-1] == f"ImportError: {ADVICE}"

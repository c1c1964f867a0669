"""The command line of korg's hook. Users' settings hold it, so each form stays recognised."""

import os
import shlex
import sys

import korg

# Not a script's path: where that is gone Python exits with 2, which would deny every call.
_CLIENT = [
    "-S",
    "-I",
    "-c",
    "import sys; sys.path.append(sys.argv[1]); import client; client.main()",
]
_FOLDER = os.path.join(os.path.dirname(korg.__file__), "capture", "resident")


def hook_command(agent: str, everywhere: bool) -> str:
    """The line that runs capture/resident/client.py. `everywhere` adds `--global`."""
    # Not resolved: a virtualenv's interpreter is a symlink to one that has no korg.
    return shlex.join([sys.executable, *_CLIENT, _FOLDER, agent, *["--global"] * everywhere])


def guarded(command: str) -> str:
    """`command`, but it exits with 1 and not with the shell's 127 if its interpreter is gone."""
    # With `exec`, the process that the client kills at a timeout is the hook itself.
    return f"test -x {shlex.quote(sys.executable)} && exec {command}"


def is_korgs(command: str, agent: str) -> bool:
    """Whether `command` runs korg's hook for `agent`, from this installation or another."""
    try:
        program, *words = _words(command.removesuffix(" --global"))
    except ValueError:
        return False
    by_hand = os.path.basename(program) == "korg" and words == ["hook", agent]
    installed = words[:-2] == _CLIENT and words[-1] == agent
    return by_hand or installed or words == ["-P", "-m", "korg.capture.hooks", agent]


def is_global(command: str) -> bool:
    return "--global" in _words(command)


def is_of_this_installation(command: str) -> bool:
    program, *words = _words(command)
    return program == sys.executable and (words[: len(_CLIENT)] != _CLIENT or _FOLDER in words)


def missing_interpreter(command: str) -> str | None:
    program = _words(command)[0]
    return program if os.path.isabs(program) and not os.path.exists(program) else None


def _words(command: str) -> list[str]:
    """The words of the hook itself, without the check that its interpreter exists."""
    words = shlex.split(command)
    return words[5:] if words[:2] + words[3:5] == ["test", "-x", "&&", "exec"] else words

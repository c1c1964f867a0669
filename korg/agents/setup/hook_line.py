"""The command line of korg's hook. Users' settings hold it, so each form stays recognised."""

import os
import shlex
import sys
from functools import lru_cache

import korg

# Clients take a failing hook, or output that they cannot read, for a denial. So korg answers on
# descriptor 3, and what else is printed is dropped. It names `sh`, as a client may use any shell.
_GUARD = ["/bin/sh", "-c", '"$@" --guarded 3>&1 >/dev/null || echo "$0"']
_CLIENT = [
    "-S",
    "-I",
    "-c",
    "import sys; sys.path.append(sys.argv[1]); import client; client.main()",
]
_FOLDER = os.path.join(os.path.dirname(korg.__file__), "capture", "resident")


def hook_command(agent: str, everywhere: bool, on_fault: str = "") -> str:
    """The line that runs capture/resident/client.py. `everywhere` adds `--global`.

    It exits with 0 whatever becomes of korg, and prints korg's answer or else `on_fault`.
    """
    # Not resolved: a virtualenv's interpreter is a symlink to one that has no korg.
    hook = [sys.executable, *_CLIENT, _FOLDER, agent, *["--global"] * everywhere]
    return shlex.join([*_GUARD, on_fault, *hook])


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


@lru_cache(maxsize=8)
def _words(command: str) -> list[str]:
    """The words of the hook itself, without what guards it."""
    words = shlex.split(command)
    if words[: len(_GUARD)] == _GUARD:
        return words[len(_GUARD) + 1 :]
    return words[5:] if words[:2] + words[3:5] == ["test", "-x", "&&", "exec"] else words

"""The real command on a real terminal."""

import os
import re
import sys

import pexpect

_STYLE = re.compile(r"\x1b\[[0-9;]*m")


def spawn_korg(folder, *args, env=None):
    return pexpect.spawn(
        sys.executable,
        ["-P", "-m", "korg", *map(str, args)],
        cwd=folder,
        env=os.environ | {"TERM": "xterm-256color"} | (env or {}),
        dimensions=(24, 80),
        encoding="utf-8",
        timeout=90,
    )


def finish(child, code=0):
    """What the command still printed."""
    text = child.read().replace("\r\n", "\n")
    child.wait()
    assert child.exitstatus == code, text
    return text


def unstyled(text):
    return _STYLE.sub("", text)


def screen(folder, *args):
    """What a terminal of 80 columns shows, without its colours."""
    return unstyled(finish(spawn_korg(folder, *args)))

"""The real command on a real terminal."""

import os
import re
import sys
import termios

import pexpect
from ptyprocess import PtyProcess

from tests.support.forks import Fork, can_fork

_STYLE = re.compile(r"\x1b\[[0-9;]*m")


class _OnTerminal(PtyProcess):
    """A fork is not our child, so its parent tells how it ended."""

    def __init__(self, words, cwd, env, dimensions):
        ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, dimensions)
        self._fork = Fork(words, cwd, env, [theirs] * 3)
        os.close(theirs)
        super().__init__(self._fork.pid, ours)

    def wait(self):
        code, self.terminated = self._fork.wait(), True
        self.exitstatus, self.signalstatus = (code, None) if code >= 0 else (None, -code)
        return self.exitstatus

    def isalive(self):
        if self.flag_eof or self._fork.poll() is not None:
            self.wait()
        return not self.terminated


class _ForkedSpawn(pexpect.spawn):
    def _spawnpty(self, args, *, cwd, env, dimensions, **_):
        return _OnTerminal(map(os.fsdecode, args[3:]), cwd, env, dimensions)


def spawn_korg(folder, *args, env=None):
    """As with the `korg` fixture, `env={}` asks for a fresh interpreter."""
    forked = env is None or (env and can_fork(env))
    return (_ForkedSpawn if forked else pexpect.spawn)(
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

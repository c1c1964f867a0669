"""Failing a victim's system calls with strace, also those that SQLite and libgit2 make."""

import ctypes
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

import pytest

from korg.workspace.scan import mapped
from tests.faults.victims import Victim

_WRITES = (
    *("write", "pwrite64", "writev", "fsync", "fdatasync", "syncfs", "ftruncate", "fallocate"),
    *("mkdir", "mkdirat", "rename", "renameat", "renameat2", "link", "linkat", "symlink"),
    *("symlinkat", "unlink", "unlinkat", "rmdir", "chmod", "fchmod", "fchmodat", "utimensat"),
)
_READS = ("openat", "read", "pread64", "getdents64")
_FREEING = ("unlink", "unlinkat", "rmdir")
_PR_SET_PTRACER = 0x59616D61


@dataclass(frozen=True)
class Call:
    """One system call. `earlier` counts the calls before it, by name."""

    name: str
    earlier: Counter
    line: str

    @property
    def writes(self):
        return self.name in _WRITES or bool(re.search("O_WRONLY|O_RDWR|O_CREAT", self.line))

    def failing(self, error):
        return [f"{self.name}:error={error}:when={self.earlier[self.name] + 1}"]

    def failing_from_here(self, error):
        """Every later write fails too, but for opening, which strace cannot tell from reading."""
        names = [name for name in _WRITES if error != "ENOSPC" or name not in _FREEING]
        later = [f"?{name}:error={error}:when={self.earlier[name] + 1}+" for name in names]
        return later if self.name in names else later + self.failing(error)


def traced(work, log, faults=()):
    """The outcome of `work`, and its calls as strace wrote them."""
    victim = Victim(work, _prepare)
    calls = ",".join(f"?{name}" for name in (*_WRITES, *_READS))
    options = [f"--trace={calls}", *(f"--inject={fault}" for fault in faults), "-y", "-s0"]
    command = ["strace", *options, "-o", log, "-p", str(victim.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        if "attached" not in (said := tracer.stderr.readline()):
            victim.outcome()
            assert "not permitted" in said or "denied" in said, said
            pytest.skip(f"ptrace is not available: {said}")
        outcome = victim.start().outcome()
    return outcome, log.read_text().splitlines()


def calls_in(lines, place):
    """The calls that succeeded on something below `place`."""
    counts, calls = Counter(), []
    for line in lines:
        name = line.partition("(")[0]
        if f"{place}/" in line and " = -1 " not in line:
            calls.append(Call(name, counts.copy(), line))
        counts[name] += 1
    return calls


def _prepare():
    # Faults are aimed by counting calls, and those on /proc vary with what else the machine runs.
    mapped.CAN_FIND_MAPPED = False
    _let_parent_trace()


def _let_parent_trace():
    """Yama lets only ancestors trace a process, unless it names another and its descendants."""
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)

"""A line file's chunks, dealt out in turn to this process and to child processes.

A child is a fresh interpreter, never a fork, so it inherits no lock and callers may have threads.
It reads the caller's own descriptor. It ends at its next write once nobody reads its pipe, which
also keeps it from running far ahead.
"""

import fcntl
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import korg
from korg.errors import KorgError
from korg.ledger.verify.stretches import Stretch, StretchRules, find_stretches

CHUNK_BYTES = 2**20
# Less than this is checked before a child has started.
SHARE_BYTES = 4 * 2**20
# With one more, the memory of all together could pass 150 MB.
MAX_PROCESSES = 3

Found = tuple[list[Stretch], int]


@dataclass(frozen=True)
class Share:
    fd: int
    size: int
    offsets: range
    chunk_bytes: int
    rules: StretchRules

    def scan(self) -> Iterator[Found]:
        for offset in self.offsets:
            chunk = os.pread(self.fd, min(self.chunk_bytes, self.size - offset), offset)
            yield find_stretches(chunk, offset, self.rules)


@contextmanager
def scanning(fd: int, size: int, rules: StretchRules) -> Iterator[Iterator[Stretch]]:
    """The stretches within the first `size` bytes, in order. No child outlives the block."""
    offsets = range(0, size, CHUNK_BYTES)
    processes = max(min(cores(), MAX_PROCESSES, size // SHARE_BYTES), 1)
    with ExitStack() as stack:
        # In a program whose stdin is closed, `fd` may be a number that a child needs for a pipe.
        stack.callback(os.close, fd := fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3))
        own, *others = (
            Share(fd, size, offsets[n::processes], CHUNK_BYTES, rules) for n in range(processes)
        )
        scans = [own.scan(), *(stack.enter_context(_child(share)) for share in others)]
        yield _numbered(next(scan) for _, scan in zip(offsets, cycle(scans)))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _numbered(chunks: Iterator[Found]) -> Iterator[Stretch]:
    number = 1
    for stretches, newlines in chunks:
        for stretch in stretches:
            stretch.first_line += number
            stretch.last_line += number
            yield stretch
        number += newlines


@contextmanager
def _child(share: Share) -> Iterator[Iterator[Found]]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[share.fd],
        env=os.environ | {"PYTHONPATH": _import_path()},
    )
    with process:
        try:
            assert process.stdin
            # One that has died already is found out when its answer is due.
            with suppress(BrokenPipeError), process.stdin:
                pickle.dump(share, process.stdin)
            yield _answers(process)
        finally:
            process.kill()
            process.wait()


def _import_path() -> str:
    """The PYTHONPATH for a child. A program may have found korg on a path of its own making.

    Relative entries are left out: by now they may lead into the folder that is being verified.
    """
    entries = [entry for entry in map(str, sys.path) if os.path.isabs(entry)]
    own = str(Path(korg.__file__).parents[1])
    return os.pathsep.join(entries if own in entries else [own, *entries])


def _answers(process: "subprocess.Popen[bytes]") -> Iterator[Found]:
    assert process.stdout
    try:
        while True:
            yield pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise KorgError(
            "A process that was checking part of the file stopped, so there is no verdict.",
            "Run it again. If that repeats, check the free memory and that the file can be read.",
        ) from None


def serve() -> None:
    for found in pickle.load(sys.stdin.buffer).scan():
        pickle.dump(found, sys.stdout.buffer)
        sys.stdout.buffer.flush()

"""Runs one process with limits on time, memory and output, and gives commands scratch space."""

import hashlib
import os
import re
import selectors
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from signal import Signals

from korg.runtime.sandbox import backends_here
from korg.workspace.git import remove_all

HEAD_BYTES = 8_000
TAIL_BYTES = 24_000
GAP = re.compile(r"^\[[\d,]+ bytes left out\]$", re.MULTILINE)
MEMORY_LIMIT = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_POLL_SECONDS = 0.2
_WORD = re.compile(rb"\A[!-~]{1,256}")


@dataclass(frozen=True)
class Ran:
    # None if the time limit ended the command.
    exit_code: int | None
    output: str
    duration_ms: int
    timed_out: bool

    @property
    def signal(self) -> str | None:
        """The signal that ended the command, read from its exit code as a shell does."""
        return {128 + each: each.name for each in Signals}.get(self.exit_code or 0)


class Output:
    """Keeps the start and the end of what a command prints."""

    def __init__(self, tail_bytes: int = TAIL_BYTES) -> None:
        self._kept, self._size, self._tail_bytes = bytearray(), 0, tail_bytes

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        self._size += len(chunk)
        del self._kept[HEAD_BYTES : -self._tail_bytes]

    def text(self) -> str:
        kept = bytes(self._kept)
        if self._size > len(kept):
            # A word that the cut went through goes too, as part of a secret cannot be recognised.
            head = _WORD.sub(b"", kept[:HEAD_BYTES][::-1])[::-1]
            tail = _WORD.sub(b"", kept[HEAD_BYTES:])
            gap = f"\n[{self._size - len(head) - len(tail):,} bytes left out]\n"
            kept = head + gap.encode() + tail
        return kept.decode(errors="replace")


def shell_program() -> str:
    return shutil.which("bash") or "/bin/sh"


def supervised(
    argv: Sequence[str], folder: Path, variables: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Start `argv` under the supervisor. Closing its input kills all that `argv` started."""
    return subprocess.Popen(
        [sys.executable, "-I", "-S", _SUPERVISOR, str(MEMORY_LIMIT), *argv],
        cwd=folder,
        env=variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # A signal to korg's process group must leave the supervisor alive to clean up.
        start_new_session=True,
    )


def run_process(
    argv: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    timeout: float,
    on_output: Callable[[bytes], None] = lambda _: None,
    tail_bytes: int = TAIL_BYTES,
) -> Ran:
    """Run `argv`, whose first word is a path. All that it started is dead when this returns.

    `on_output` gets all of the output as it comes, and ends the process by raising.
    """
    started = time.monotonic()
    try:
        supervisor = supervised(argv, folder, variables)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return Ran(126, f"korg: cannot start the command: {reason}\n", 0, timed_out=False)
    output = Output(tail_bytes)
    with supervisor:  # Leaving closes its input, which ends the command, and waits for that.
        while chunk := _read(supervisor, deadline=started + timeout):
            on_output(chunk)
            output.add(chunk)
    code = None if chunk is None else supervisor.returncode
    duration_ms = round((time.monotonic() - started) * 1000)
    return Ran(code, output.text(), duration_ms, timed_out=code is None)


def shortened(output: str) -> str:
    """The start and the end of `output`, as `run_process` keeps them by default."""
    kept = Output()
    kept.add(output.encode(errors="replace"))
    return kept.text()


def _read(supervisor: subprocess.Popen[bytes], deadline: float) -> bytes | None:
    """The next output. It is empty once the command has ended, and None after the deadline."""
    assert supervisor.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(supervisor.stdout, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0:
            ended = supervisor.poll() is not None
            if selector.select(0 if ended else min(left, _POLL_SECONDS)):
                return os.read(supervisor.stdout.fileno(), 1 << 16)
            if ended:
                return b""
    return None


def new_scratch(owner: Path | None) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder named for `owner`, so that a killed run's can be removed later.

    It is not in the store, as tools put sockets there, and a socket's path must be short.
    """
    prefix = _prefix(owner) if owner else "korg-"
    return tempfile.TemporaryDirectory(
        prefix=prefix, dir=_scratch_root(), ignore_cleanup_errors=True
    )


def remove_scratch(owner: Path) -> None:
    for path in Path(_scratch_root()).glob(f"{_prefix(owner)}*"):
        with suppress(OSError):
            if path.lstat().st_uid == os.getuid():
                for backend in backends_here():
                    backend.finish(path)
                remove_all(path)


def _scratch_root() -> str:
    # The folder that macOS gives each user takes up over half of a socket's 104 bytes.
    folder = tempfile.gettempdir()
    return "/tmp" if folder.startswith("/var/folders/") else folder


def _prefix(owner: Path) -> str:
    return f"korg-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:10]}-"

"""Runs commands one after another in one place, so that a server from one serves the next."""

import os
import secrets
import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from korg.runtime.commands.process import Output, Ran, shell_program, supervised
from korg.runtime.commands.supervisor import LINUX, descendants, ps, read

# For each line on the pipe `$1`, it has the shell `$2` run the file `$3`. The command's text is in
# no process's arguments, so `pkill -f NAME` does not hit the command that says it.
_LOOP = """exec 2>/dev/null
printf '\\001%s%s\\n' "$4" $$
while read -r _; do
    (exec "$2" -c "eval \\"\\$(cat $3 || echo exit 126)\\"" "${2##*/}" 2>&1 </dev/null)
    printf '\\001%s%s\\n' "$4" $?
done <"$1"
"""
_START_SECONDS = 60


class Shell:
    """One supervised process, which `wrap` may put in a sandbox, that starts commands.

    They share its network, its process ids and its output, as in a terminal. All that they left
    running is killed by `close`, or when korg dies. `place` is a folder that they can read.
    """

    def __init__(
        self,
        wrap: Callable[[Sequence[str]], list[str]],
        folder: Path,
        variables: Mapping[str, str],
        place: Path,
    ) -> None:
        self._file, pipe = place / "command", place / "requests"
        pipe.unlink(missing_ok=True)
        os.mkfifo(pipe)
        # It ends each command's output. Its first byte is in no process's arguments and is rare.
        word = secrets.token_hex(16)
        self._mark = b"\1" + word.encode()
        words = str(pipe), shell_program(), shlex.quote(str(self._file)), word
        argv = wrap(["/bin/sh", "-c", _LOOP, "korg", *words])
        self._supervisor = supervised(argv, folder, variables)
        # Open for reading too, so that a write neither waits nor fails.
        self._requests = os.open(pipe, os.O_RDWR)
        self._changed = threading.Condition()
        self._output, self._ended = Output(), False
        # The number after the last mark, and what was printed before it.
        self._answer: tuple[int, Output] | None = None
        # A server would stall on a full pipe if nobody read between commands.
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        _, self._output = self._wait(_START_SECONDS)
        self._own = set(self._processes())

    def run(self, command: str, timeout: float) -> Ran:
        """Run `command`. At the time limit all is killed, as `close` does."""
        if "\0" in command:
            return Ran(126, "korg: cannot start the command: embedded null byte\n", 0, False)
        started = time.monotonic()
        self._file.write_bytes(command.encode(errors="replace"))
        os.write(self._requests, b"\n")
        code, output = self._wait(timeout)
        if code is None:
            self.close()
        duration_ms = round((time.monotonic() - started) * 1000)
        return Ran(code, output.text(), duration_ms, timed_out=code is None)

    def unread(self) -> str:
        """What was printed since the last command ended."""
        with self._changed:
            output, self._output = self._output, Output()
        return output.text()

    def running(self) -> dict[int, str]:
        """What commands left running: each process id as they see it, and its arguments."""
        found = {}
        left = [pid for pid in self._processes() if pid not in self._own]
        listed = dict(ps("axww", "pid", "command")) if left and not LINUX else {}
        for pid in left:
            if not LINUX:
                if text := listed.get(str(pid)):
                    found[pid] = "sh" if str(self._file) in text else text
            elif words := read(f"/proc/{pid}/cmdline"):  # A process that has ended has none.
                ids = read(f"/proc/{pid}/status").partition(b"NSpid:")[2].partition(b"\n")[0]
                seen_as = int((ids.split() or [b"%d" % pid])[-1])
                text = words.replace(b"\0", b" ").decode(errors="replace").strip()
                found[seen_as] = "sh" if str(self._file) in text else text
            elif read(f"/proc/{pid}/statm")[:1] not in (b"", b"0"):  # It is just starting.
                found[pid] = ""
        return found

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Within the block, what commands left running stands still."""
        stopped: set[int] = set()
        try:
            while new := {*self._processes()} - self._own - stopped:
                stopped |= new
                _send(signal.SIGSTOP, new)
            yield
        finally:
            _send(signal.SIGCONT, stopped)

    def close(self) -> None:
        """Kill all that runs here, and wait until it is dead."""
        assert self._supervisor.stdin
        if not self._supervisor.stdin.closed:
            self._supervisor.stdin.close()
            self._supervisor.wait()
            os.close(self._requests)
            # Outside Linux, a process that could not be traced may still hold the pipe.
            self._reader.join(1)

    def _processes(self) -> list[int]:
        return descendants(self._supervisor.pid) if self._supervisor.poll() is None else []

    def _wait(self, timeout: float) -> tuple[int | None, Output]:
        """The next mark's number and the output before it. Without one in time, None."""
        with self._changed:
            self._changed.wait_for(lambda: self._answer or self._ended, timeout)
            answer, self._answer = self._answer, None
            if answer:
                return answer
            output, self._output = self._output, Output()
            return self._supervisor.wait() if self._ended else None, output

    def _read(self) -> None:
        assert self._supervisor.stdout
        held = b""
        with self._supervisor.stdout as pipe, suppress(OSError):
            while chunk := os.read(pipe.fileno(), 1 << 16):
                with self._changed:
                    held = self._take(held + chunk)
        with self._changed:
            self._output.add(held)
            self._ended = True
            self._changed.notify()

    def _take(self, data: bytes) -> bytes:
        """Note the output and any mark in `data`. Returns what may be the start of a mark."""
        before, mark, rest = data.partition(self._mark)
        number, line_end, after = rest.partition(b"\n")
        if line_end and number.isdigit():
            self._output.add(before)
            self._answer, self._output = (int(number), self._output), Output()
            self._changed.notify()
            return self._take(after)
        if mark and not line_end:
            self._output.add(before)
            return mark + rest
        size = next((n for n in range(len(self._mark), 0, -1) if data.endswith(self._mark[:n])), 0)
        self._output.add(data[: len(data) - size])
        return data[len(data) - size :]


def _send(number: signal.Signals, pids: set[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)

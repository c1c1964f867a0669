"""Work done in a fork of this process, which has its imports behind it, for a fault to hit."""

import io
import json
import mmap
import os
import sys
import time
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from signal import SIGKILL
from unittest.mock import patch

from korg.cli.calling import call_korg, run
from korg.cli.options import GLOBAL

_CRASHED = 70


@dataclass
class Outcome:
    code: int
    acknowledged: list
    stderr: str
    # From its first lock to the end of the work. None if it did not get there.
    seconds: float | None

    @contextmanager
    def explaining(self, fault):
        try:
            yield
        except Exception as error:
            error.add_note(f"After {fault}\n{self}")
            raise

    def assert_clear(self):
        """A success, or an error that says what went wrong."""
        assert "Traceback" not in self.stderr, self.stderr
        assert self.code == 0 or (self.code in (1, 2) and "error: " in self.stderr), self


class Victim:
    """It waits for `start`, and reports through shared memory, which no fault can touch.

    `work(acknowledge)` returns an exit code.
    """

    def __init__(self, work, prelude=lambda: None):
        self._memory = mmap.mmap(-1, 1 << 20)
        waiting, self._go = os.pipe()
        self._progress, progress = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._go)
                prelude()
                os.write(progress, b".")
                if os.read(waiting, 1):
                    os._exit(self._work(work, progress))
            finally:
                os._exit(_CRASHED)
        os.close(waiting)
        os.close(progress)
        os.read(self._progress, 1)

    def start(self):
        os.write(self._go, b".")
        return self

    def kill_after(self, seconds):
        """The time counts from its first lock, so that start-up takes none of the kills."""
        os.read(self._progress, 1)
        time.sleep(seconds)
        os.kill(self.pid, SIGKILL)
        return self

    def outcome(self):
        os.close(self._go)
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except BaseException:
            os.kill(self.pid, SIGKILL)
            raise
        os.close(self._progress)
        with self._memory as memory:
            said = [json.loads(line) for line in memory[: memory.rfind(b"\n") + 1].splitlines()]
        end = next((value for kind, value in said if kind == "end"), ("", None))
        return Outcome(code, [value for kind, value in said if kind == "done"], *end)

    def _work(self, work, progress):
        began = []

        def audit(event, _):
            if event == "fcntl.flock" and not began:
                began.append(time.monotonic())
                os.close(progress)

        sys.addaudithook(audit)
        sys.stderr = io.StringIO()
        sys.unraisablehook = sys.__unraisablehook__
        try:
            code = work(lambda value: self._say("done", value))
        except BaseException:
            code = _CRASHED
            traceback.print_exc()
        self._say("end", (sys.stderr.getvalue(), time.monotonic() - began[0] if began else 0))
        return code

    def _say(self, kind, value):
        self._memory.write(json.dumps([kind, value]).encode())
        self._memory.write(b"\n")


def command(*words, stdin=b""):
    """The command line's own entry point, in this process. Returns the exit code and output."""
    with (
        patch("sys.argv", ["korg", *map(str, words)]),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        patch("signal.signal"),
        patch.dict(vars(GLOBAL)),
        redirect_stdout(io.StringIO()) as printed,
    ):
        return run(call_korg), printed.getvalue()


def succeeds(*words):
    """The JSON answer of a command that must work."""
    with redirect_stderr(io.StringIO()) as errors:
        code, printed = command(*words, "--json")
    assert code == 0, (words, printed, errors.getvalue())
    return json.loads(printed)

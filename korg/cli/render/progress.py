"""Progress of a snapshot, on stderr. A quick one prints nothing."""

import time
from contextlib import AbstractContextManager

from korg.cli.output import err

QUIET_SECONDS = 1.0

_TERMINAL_PAUSE = 0.1
_PIPE_PAUSE = 5.0


class SnapshotProgress(AbstractContextManager["SnapshotProgress"]):
    """One line that rewrites itself on a terminal, else a line every few seconds."""

    def __init__(self) -> None:
        self._due: float | None = None
        self._shown = False

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if done >= total:
            self._end()
        elif self._due is None:
            self._due = now + QUIET_SECONDS
        elif now >= self._due:
            self._due = now + (_TERMINAL_PAUSE if err.is_interactive else _PIPE_PAUSE)
            self._erase()
            line = f"korg: taking a snapshot, {done:,} of {total:,} files"
            err.print(line, style="dim", end="" if err.is_interactive else "\n")
            self._shown = True

    def __exit__(self, *_: object) -> None:
        self._end()

    def _end(self) -> None:
        self._erase()
        self._due, self._shown = None, False

    def _erase(self) -> None:
        if self._shown and err.is_interactive:
            from rich.control import Control
            from rich.segment import ControlType

            err.rich.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))

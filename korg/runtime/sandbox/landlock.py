"""Confines commands with Landlock and seccomp, which need no install and no privilege."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from korg.runtime.sandbox.protocol import IN_NODE_MODULES, Backend, Obstacle, Request
from korg.runtime.sandbox.trial import breach_of
from korg.text import one_line
from korg.workspace.git import remove_all

from .landlock_broker import kernel
from .landlock_broker.kernel import GUARDED, OPEN, OWN
from .landlock_broker.places import ADDED, CACHE, HIDE, READ, TEMPORARY, WRITE, is_added_in_run

_START = (
    "import sys; sys.path.append(sys.argv.pop(1));from landlock_broker.launcher import main; main()"
)
_KINDS = {"read": READ, "write": WRITE, "hide": HIDE}
# For how long a command may go on writing to a file that it has opened.
_WRITING_SECONDS = 60
_FIX = "Use Linux 5.14 or later with Landlock turned on, or install bubblewrap."


class Landlock(Backend):
    name = "landlock"

    @cached_property
    def version(self) -> int:
        """Of this kernel's Landlock, or 0 if it has none."""
        if sys.platform == "linux" and os.uname().machine in kernel.MACHINES:
            with suppress(OSError):
                return kernel.landlock_version()
        return 0

    @cached_property
    def has_own_loopback(self) -> bool:  # type: ignore[override]
        """It takes a user namespace, which Ubuntu 24.04 and Docker refuse."""
        return bool(self.version) and self._trial(own_loopback=True) is None

    @cached_property
    def _failure(self) -> str | None:
        return None if self.has_own_loopback else self._trial(own_loopback=False)

    def obstacle(self) -> Obstacle | None:
        if not self.version:
            return Obstacle("This system has no Landlock that korg can use.", _FIX)
        if self._failure:
            return Obstacle(f"Landlock does not start: {one_line(self._failure, 300)}.", _FIX)
        return None

    def gaps(self) -> list[str]:
        gaps = ["Commands can see the names of other processes and of some hidden files."]
        if not self.has_own_loopback:
            gaps.append("Commands share this machine's port numbers and System V shared memory.")
        if kernel.can_borrow_files():
            return [
                *gaps,
                "A program built to race the checks can send datagrams to local services.",
            ]
        return [*gaps, "A program built to race the checks can reach local services."]

    def wrap(self, request: Request, argv: Sequence[str]) -> list[str]:
        offline = OWN if self.has_own_loopback else GUARDED
        network = OPEN if request.network else offline
        python = sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parent)
        rules = (f"{kind}{path}" for path, kind in _kinds(request).items())
        return [*python, str(self.version), network, str(request.scratch), *rules, "--", *argv]

    def finish(self, scratch: Path) -> None:
        """Remove what commands added to shared folders such as /tmp, unless a job still uses it.

        What has changed since a command last used it stays, as the user may have taken it over.
        """
        for note in filter(Path.is_file, (scratch / ADDED).rglob("*")):
            with suppress(OSError):
                path, used = "/" / note.relative_to(scratch / ADDED), note.stat().st_mtime
                note.unlink()
                is_shared = is_added_in_run(bytes(scratch), bytes(path))
                if not is_shared and _last_change(path) <= used + _WRITING_SECONDS:
                    remove_all(path)

    def _trial(self, *, own_loopback: bool) -> str | None:
        tried = Landlock()
        tried.version, tried.has_own_loopback = self.version, own_loopback
        breach = breach_of(tried)
        return breach and breach.splitlines()[-1]


def _last_change(path: Path) -> float:
    below = [] if path.is_symlink() else path.rglob("*")
    return max(each.lstat().st_ctime for each in (path, *below))


def _kinds(request: Request) -> dict[Path, str]:
    """The rule for each real path."""
    kinds: dict[Path, str] = {}
    access = request.access()
    for level in _KINDS:  # If two paths lead to one place, the later level wins.
        for path in (path for path in access if access[path] == level):
            # A link stays as it is too, or a command could put a file of its own there.
            places = path.parent.resolve() / path.name, path.resolve()
            kinds |= dict.fromkeys(places, _KINDS[level])
    for path in map(Path.resolve, request.caches):
        kinds[path] = CACHE if kinds.get(path, READ) == READ else kinds[path]
        if path.name == "node_modules" and path.is_relative_to(request.folder):
            kinds = {path / name: WRITE for name in IN_NODE_MODULES} | kinds
    for path in (Path("/tmp").resolve(), Path("/dev/shm").resolve()):
        kinds[path] = TEMPORARY if kinds.get(path, HIDE) == HIDE else kinds[path]
    return kinds


BACKEND = Landlock()

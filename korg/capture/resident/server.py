"""The resident's main loop. It takes one hook at a time, and ends when idle, stale or orphaned."""

import gc
import marshal
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from korg.capture.hooks import Faults
from korg.capture.resident.client import peer_of
from korg.capture.resident.installation import Installation
from korg.capture.resident.requests import Handler, Request
from korg.capture.resident.sockets import socket_path
from korg.capture.resident.state import ResidentState
from korg.history.project import Project

IDLE_SECONDS = 900

_TICK_SECONDS = 1
_SECONDS_BETWEEN_DRAINS = 0.05


class Listener(socket.socket):
    """The resident's end of its socket."""

    def __init__(self, path: Path) -> None:
        super().__init__(socket.AF_UNIX)
        self._path = path
        path.unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_PATH)
        try:
            self.bind(f"/proc/self/fd/{folder}/{path.name}")
        finally:
            os.close(folder)
        path.chmod(0o600)
        self._file = path.stat()
        self.listen(socket.SOMAXCONN)

    def is_reachable(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), self._file)
        return False

    def withdraw(self) -> None:
        """Remove the socket and the links to it, unless they are a successor's by now."""
        if self.is_reachable():
            for link in self._path.parent.iterdir():
                with suppress(OSError):
                    if os.readlink(link) == self._path.name:
                        link.unlink()
            self._path.unlink(missing_ok=True)


def run(store: Path, installation: Installation) -> None:
    """Serves the store's hooks. A failure is logged and is no gap, as the direct hook records."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    faults = Faults("resident")
    with faults.caught():
        # Loaded before it listens, so that no hook waits for them.
        import pygit2  # noqa: F401

        for name in ("hooks.rulings", "hooks.session", "importing.importer"):
            import_module(f"korg.capture.{name}")

        gc.freeze()
        idle_seconds = float(os.environ.get("KORG_RESIDENT_IDLE_SECONDS") or IDLE_SECONDS)
        with Listener(socket_path(Project(store))) as listener:
            try:
                _Server(store, listener, installation).serve(idle_seconds)
            finally:
                listener.withdraw()
    if store.exists():
        faults.settle()


class _Server:
    def __init__(self, store: Path, listener: Listener, installation: Installation) -> None:
        self._store, self._listener, self._installation = store, listener, installation
        self._state = ResidentState()
        self._handler = Handler(store, self._state)
        self._last_used = time.monotonic()
        self._is_stale = False

    def serve(self, idle_seconds: float) -> None:
        try:
            while self._is_needed(idle_seconds):
                if self._has_caller(min(idle_seconds, _TICK_SECONDS)):
                    with self._listener.accept()[0] as connection:
                        self._take(connection)
                    self._state.rest()
        finally:
            self._state.drop()

    def _is_needed(self, idle_seconds: float) -> bool:
        is_idle = time.monotonic() - self._last_used > idle_seconds
        has_home = self._listener.is_reachable() and self._store.exists()
        return has_home and not (is_idle or self._is_stale)

    def _has_caller(self, seconds: float) -> bool:
        """Waits for a hook, and meanwhile keeps the watcher's queue from overflowing."""
        folder = self._state.folder
        callers, changes = [self._listener.fileno()], [folder.fileno()] if folder else []
        ready = select.select(callers + changes, [], [], seconds)[0]
        if folder and ready == changes:
            folder.drain()
            ready = select.select(callers, [], [], _SECONDS_BETWEEN_DRAINS)[0]
        return callers[0] in ready

    def _take(self, connection: socket.socket) -> None:
        """Answers one hook. One that gets no reply records by itself."""
        try:
            peer_of(connection)
            connection.settimeout(_TICK_SECONDS)
            with connection.makefile("rb") as stream:
                fields = marshal.loads(stream.read())
        except (OSError, EOFError, ValueError):
            return
        # The caller comes first in every version of the request.
        self._is_stale = not self._installation.is_current(fields[0])
        if self._is_stale or _has_left(connection):
            return
        try:
            reply = self._handler.reply(Request(*fields))
        except Exception:
            # If the fault is not in what was kept, the direct hook meets it too, and reports it.
            self._state.drop()
            return
        if reply:
            self._last_used = time.monotonic()
            with suppress(OSError):
                connection.sendall(marshal.dumps(reply))


def _has_left(connection: socket.socket) -> bool:
    """Whether the agent killed the hook. It has then moved on, and a snapshot would mislead."""
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return bool(poll.poll(0))

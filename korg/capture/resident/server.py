"""The resident: a process that keeps one project open and records its hooks, one at a time.

It ends when it is idle, when korg's code has changed, or when its store or socket is gone.
"""

import gc
import marshal
import os
import select
import selectors
import signal
import socket
import sys
import time
from contextlib import chdir, closing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from korg.capture.hooks import Faults
from korg.capture.resident.callers import has_our_rights, make_secret
from korg.capture.resident.client import PULSE, peer_of
from korg.capture.resident.handler import Handler
from korg.capture.resident.installation import Installation
from korg.capture.resident.sockets import socket_path
from korg.history.project import Project
from korg.workspace.scan import WatchedFolder

IDLE_SECONDS = 900
_TICK_SECONDS = 1
_SECONDS_BETWEEN_DRAINS = 0.05
_PROCESSOR_SECONDS_PER_BEAT = 0.01


class Listener(socket.socket):
    """The resident's end of its socket, and the pulse by which a hook tells busy from stuck."""

    def __init__(self, path: Path) -> None:
        super().__init__(socket.AF_UNIX)
        self._path, self._pulse_file = path, path.with_name(path.name + PULSE)
        self._pulse = os.open(self._pulse_file, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600)
        path.unlink(missing_ok=True)
        # The whole path may be too long for a socket's address.
        with chdir(path.parent):
            self.bind(path.name)
        path.chmod(0o600)
        self._file = path.stat()
        self.listen(socket.SOMAXCONN)

    def start_pulse(self) -> None:
        """The timer counts processor time, and its signal is written down even amid a C call."""
        signal.signal(signal.SIGPROF, lambda *_: os.lseek(self._pulse, 0, os.SEEK_SET))
        signal.siginterrupt(signal.SIGPROF, False)
        signal.set_wakeup_fd(self._pulse)
        beat = _PROCESSOR_SECONDS_PER_BEAT
        signal.setitimer(signal.ITIMER_PROF, beat, beat)

    def is_reachable(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), self._file)
        return False

    def withdraw(self) -> None:
        """Remove the socket and the links to it, unless they are a successor's by now."""
        signal.setitimer(signal.ITIMER_PROF, 0)
        if self.is_reachable():
            for link in self._path.parent.iterdir():
                with suppress(OSError):
                    if os.readlink(link) == self._path.name:
                        link.unlink()
            self._pulse_file.unlink(missing_ok=True)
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
        make_secret()
        idle_seconds = float(os.environ.get("KORG_RESIDENT_IDLE_SECONDS") or IDLE_SECONDS)
        with Listener(socket_path(Project(store))) as listener:
            try:
                listener.start_pulse()
                _serve(store, listener, installation, idle_seconds)
            finally:
                listener.withdraw()
    if store.exists():
        faults.settle()


def _serve(store: Path, listener: Listener, installed: Installation, idle_seconds: float) -> None:
    """Answers one hook at a time. One that gets no reply records by itself."""
    idle_at = time.monotonic() + idle_seconds
    with closing(Handler(store)) as handler:
        while time.monotonic() <= idle_at and listener.is_reachable() and store.exists():
            if not _has_caller(
                listener, [*handler.folders.values()], min(idle_seconds, _TICK_SECONDS)
            ):
                continue
            with listener.accept()[0] as connection:
                fields = _receive(connection)
                # The caller comes first in every version of the request.
                if fields and not installed.is_current(fields[0]):
                    return
                if fields and not _has_left(connection) and (reply := handler.reply(fields)):
                    idle_at = time.monotonic() + idle_seconds
                    with suppress(OSError):
                        connection.sendall(marshal.dumps(reply))
            handler.rest(lambda: bool(select.select([listener], [], [], 0)[0]))


def _has_caller(listener: Listener, folders: list[WatchedFolder], seconds: float) -> bool:
    """Waits for a hook, and meanwhile keeps the watcher's queue from overflowing."""
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        queues = {fd: folder for folder in folders if (fd := folder.fileno()) is not None}
        for fd in queues:
            selector.register(fd, selectors.EVENT_READ)
        ready = [key.fd for key, _ in selector.select(seconds)]
        if not ready or listener.fileno() in ready:
            return bool(ready)
        for fd in ready:
            queues[fd].drain()
        for fd in queues:
            selector.unregister(fd)
        return bool(selector.select(_SECONDS_BETWEEN_DRAINS))


def _receive(connection: socket.socket) -> Any:
    """The fields of a request. None if it is cut short, or comes from a peer that is refused."""
    with suppress(OSError, EOFError, ValueError, TypeError, LookupError):
        pid = peer_of(connection)
        connection.settimeout(_TICK_SECONDS)
        with connection.makefile("rb") as stream:
            fields = marshal.loads(stream.read())
        if has_our_rights(pid, fields[-1]):
            return fields
    return None


def _has_left(connection: socket.socket) -> bool:
    """Whether the agent killed the hook. It has then moved on, and a snapshot would mislead."""
    # On macOS, `poll` does not tell a hook that has gone from one that has finished sending.
    with suppress(OSError):
        connection.sendall(b"?")
        return False
    return True

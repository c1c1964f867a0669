"""The parent: a process that has imported korg, and forks a resident for a project that has none.

So an idle resident can leave, and be back within the next hook. It also forks for some
commands. The parent reads no request and opens no project, so none can hold it up. It has no
thread, no watcher and one socket. Residents outlive it. It ends when it is idle and they have
ended, or when its socket is gone or taken.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from korg.agents.registry import FOLDERS
from korg.capture.hooks import Faults
from korg.capture.resident import client
from korg.capture.resident.callers import make_secret
from korg.capture.resident.claims import idle_seconds
from korg.capture.resident.deputy import SERVED, stand_in
from korg.capture.resident.installation import Installation
from korg.capture.resident.listener import Listener, receive
from korg.capture.resident.server import TICK_SECONDS, serve
from korg.capture.resident.sockets import FIRST, resident_pid, store_of, take_lock
from korg.errors import KorgError
from korg.history.project import Project

# Loaded once, so that no hook or command waits for them and all residents share them.
_PRELOADED = (
    "pygit2",
    "re2",
    "typer",
    "korg.capture.hooks.rulings",
    "korg.capture.hooks.session",
    "korg.capture.importing.importer",
    "korg.history.project.secrets",
    *(f"korg.cli.{name}" for name in (*SERVED, "render.groups", "render.progress")),
    "korg.history.read.comparing",
    "korg.agents.claude.conversations",
    "korg.agents.setup.hook_file",
    "korg.capture.setup.plans",
    "korg.ledger.certificates.attestation",
    *FOLDERS.values(),
)
_SECONDS_FOR_LOCK = 1
_SECONDS_BETWEEN_TRIES = 0.005


def run(sockets: Path, installed: Installation) -> None:
    """A failure is logged and is no gap, as the direct hook records."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    faults = Faults("resident")
    with faults.caught():
        for name in _PRELOADED:
            import_module(name)
        gc.freeze()
        make_secret()
        lock, name = os.environ.pop(FIRST).split(" ", 1)
        with Listener(sockets / client.parent_name()) as listener:
            try:
                _fork(listener, partial(serve, store_of(sockets / name), installed))
                os.close(int(lock))
                _fork_for_callers(listener, installed)
            finally:
                _withdraw(listener)
    if sockets.exists():
        faults.settle()


def _fork_for_callers(listener: Listener, installed: Installation) -> None:
    idle_at = time.monotonic() + idle_seconds()
    while (_has_children() or time.monotonic() < idle_at) and listener.is_reachable():
        if select.select([listener], [], [], TICK_SECONDS)[0]:
            with suppress(ConnectionError), listener.accept()[0] as connection:
                _fork(listener, partial(_answer, connection, listener.path.parent, installed))
            idle_at = time.monotonic() + idle_seconds()


def _fork(listener: Listener, work: Callable[[], None]) -> None:
    if os.fork() == 0:
        try:
            listener.close()
            os.setsid()
            work()
        finally:
            os._exit(0)


def _has_children() -> bool:
    """Also collects those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _answer(connection: socket.socket, sockets: Path, installed: Installation) -> None:
    """Serves a hook, which names a resident's socket, or a command.

    A caller that would be served worse than by a child of its own is refused. A command then runs
    by itself. A hook starts a new parent, which takes this one's socket.
    """
    if not (fields := receive(connection)):
        return
    caller, circumstances, wanted, _ = fields
    if not installed.is_whole(caller) or circumstances != client.circumstances():
        return
    if isinstance(wanted, bytes):
        _wake(connection, sockets / os.fsdecode(wanted), installed)
    else:
        stand_in(connection, wanted)


def _wake(connection: socket.socket, path: Path, installed: Installation) -> None:
    """Becomes the resident at this socket, unless that one runs already."""

    def agree() -> None:
        with suppress(OSError), connection:
            connection.sendall(b".")

    with suppress(KorgError, OSError):
        project = Project(store_of(path))
        # macOS lets each application into its own choice of folders.
        with suppress(FileNotFoundError):
            os.scandir(project.root).close()
        # Whoever holds the lock is about to listen, or to end.
        deadline = time.monotonic() + _SECONDS_FOR_LOCK
        while take_lock(project) is None:
            if resident_pid(project):
                agree()
                return
            if time.monotonic() > deadline:
                return
            time.sleep(_SECONDS_BETWEEN_TRIES)
        serve(project.path, installed, agree)


def _withdraw(listener: Listener) -> None:
    """Removes the socket, and the links to residents that have left, unless it has a successor."""
    if listener.is_reachable():
        listener.path.unlink()
        for path in listener.path.parent.iterdir():
            if not path.exists():
                path.unlink(missing_ok=True)

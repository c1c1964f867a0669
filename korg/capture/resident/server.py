"""The resident: a process that keeps one project open and records its hooks, one at a time.

It ends when its claim lapses, when korg's code has changed, or when its store or socket is gone.
"""

import marshal
import os
import select
import selectors
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from korg.capture.hooks import Faults
from korg.capture.resident.claims import Claim
from korg.capture.resident.client import PULSE
from korg.capture.resident.handler import Handler
from korg.capture.resident.installation import Installation
from korg.capture.resident.lending import Lender
from korg.capture.resident.listener import Listener, receive
from korg.capture.resident.sockets import socket_path
from korg.history.project import Project
from korg.history.restore import LEND
from korg.workspace.scan import WatchedFolder

TICK_SECONDS = 1
_SECONDS_BETWEEN_DRAINS = 0.05
_PROCESSOR_SECONDS_PER_BEAT = 0.01


def serve(
    store: Path, installed: Installation, on_listening: Callable[[], None] = lambda: None
) -> None:
    """Serves the store's hooks. The process must hold the lock of `sockets.take_lock`.

    A failure is logged and is no gap, as the direct hook records.
    """
    faults = Faults("resident")
    with faults.caught():
        path = socket_path(Project(store))
        claim, pulse = Claim(path), path.with_name(path.name + PULSE)
        _start_pulse(pulse)
        with Listener(path) as listener, closing(Handler(store)) as handler:
            try:
                on_listening()
                _answer_hooks(store, listener, handler, claim, installed)
            finally:
                # The links stay, so that the next hook knows which resident to ask for.
                for file in (path, pulse, claim.path) if listener.is_reachable() else ():
                    file.unlink(missing_ok=True)
    if store.exists():
        faults.settle()


def _start_pulse(path: Path) -> None:
    """Writes to the file while this process works, by which a hook tells busy from stuck.

    The timer counts processor time, and its signal is written down even amid a C call.
    """
    pulse = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600)
    signal.signal(signal.SIGPROF, lambda *_: os.lseek(pulse, 0, os.SEEK_SET))
    signal.siginterrupt(signal.SIGPROF, False)
    signal.set_wakeup_fd(pulse)
    signal.setitimer(signal.ITIMER_PROF, _PROCESSOR_SECONDS_PER_BEAT, _PROCESSOR_SECONDS_PER_BEAT)


def _answer_hooks(
    store: Path, listener: Listener, handler: Handler, claim: Claim, installed: Installation
) -> None:
    """Answers one hook at a time. One that gets no reply records by itself."""

    def is_wanted() -> bool:
        return bool(select.select([listener], [], [], 0)[0])

    lender = Lender(store, handler)
    while listener.is_reachable() and store.exists():
        if not claim.holds():
            handler.save_caches()
            if not is_wanted():
                return
        if not _has_caller(listener, [*handler.folders.values()], TICK_SECONDS):
            continue
        with listener.accept()[0] as connection:
            fields, reply = receive(connection), b""
            has_left = partial(_has_left, connection)
            # The caller comes first in every version of the request.
            is_own = bool(fields) and installed.is_current(fields[0])
            if fields and fields[1] == LEND:
                # A command of another installation starts no successor, so it ends no resident.
                reply = lender.reply(fields[2], has_left) if is_own else b""
            elif fields and not is_own:
                return
            elif fields and not has_left() and (answer := handler.reply(fields)):
                reply = marshal.dumps(answer)
            with suppress(OSError):
                connection.sendall(reply)
        handler.rest(is_wanted)
        if not installed.is_unedited():
            return
        if reply:
            claim.renew(sum(folder.file_count() for folder in handler.folders.values()))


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


def _has_left(connection: socket.socket) -> bool:
    """Whether the agent killed the hook. It has then moved on, and a snapshot would mislead."""
    # On macOS, `poll` does not tell a hook that has gone from one that has finished sending.
    with suppress(OSError):
        connection.sendall(b"?")
        return False
    return True

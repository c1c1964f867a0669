"""The resident: a process that keeps one project open and records its hooks, one at a time.

It ends when it is idle, when korg's code has changed, or when its store or socket is gone.
"""

import gc
import io
import marshal
import os
import selectors
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, redirect_stderr, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from korg.agents.identity import session_name
from korg.agents.registry import caller_of_hook
from korg.capture.hooks import Faults, deliver, is_left_to_own_hook, project_for, read_payload
from korg.capture.resident.callers import has_our_rights, make_secret
from korg.capture.resident.client import PULSE, peer_of
from korg.capture.resident.installation import Installation, stamp
from korg.capture.resident.sockets import socket_path
from korg.errors import KorgError
from korg.history.project import Project
from korg.history.record import scan_cache
from korg.ledger.keys import key_path
from korg.settings import SnapshotSettings
from korg.workspace.scan import WatchedFolder

# A watcher misses writes through mmap and through outside hard links. These hooks find them.
_FULL_SCANS = ("session_start", "prompt", "stop", "sub_agent_stop", "session_end")
# These say which git runs, and which of the user's ignore rules it finds.
_GIT_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME")
_SYNCS_AT_ONCE = 8
# Each watched worktree takes an inotify instance or an FSEvents stream, and a user has few.
_MOST_WATCHED = 16
IDLE_SECONDS = 900
_TICK_SECONDS = 1
_SECONDS_BETWEEN_DRAINS = 0.05
_PROCESSOR_SECONDS_PER_BEAT = 0.01


class Request(NamedTuple):
    """One hook and its process's surroundings, as `client.py` sends them."""

    caller: tuple[str, str]
    encoding: str
    environment: dict[bytes, bytes]
    folder: bytes
    umask: int
    words: list[str]
    delivery: str
    payload: bytes
    proof: str


class Handler:
    """Answers the hooks of one store. It holds the open project and its watched folders."""

    def __init__(self, store: Path) -> None:
        # By root, with the one used last at the end.
        self.folders: dict[Path, WatchedFolder] = {}
        self._store = store
        self._project: Project | None = None
        self._basis: object = None
        self._threads = ThreadPoolExecutor(_SYNCS_AT_ONCE)
        self._environment = dict(os.environb)
        self._git_variables: list[str | None] = []

    def reply(self, fields: tuple[Any, ...]) -> tuple[bytes, bytes] | None:
        """The hook's stdout and stderr, or None to leave the request to the direct hook."""
        try:
            request = Request(*fields)
            if request.encoding != sys.getfilesystemencoding():
                return None
            self._become_caller(request)
            with chdir(request.folder), redirect_stderr(io.StringIO()) as warnings:
                told = self._answer(request)
        except Exception:
            # Unless the open project was at fault, the direct hook fails too, and reports it.
            self.close()
            return None
        if told is None:
            return None
        return (told and f"{told}\n").encode(), warnings.getvalue().encode(errors="replace")

    def rest(self) -> None:
        """Does the work that no hook should wait for. Call it after a reply."""
        if self._project:
            self._project.store.release()
            # Any question brings the ledger's index up to date.
            self._project.ledger.progress()

    def close(self) -> None:
        project, self._project = self._project, None
        for root in list(self.folders):
            self._drop_folder(root)
        if project:
            project.__exit__()

    def _answer(self, request: Request) -> str | None:
        client, everywhere = request.words[0], "--global" in request.words[1:]
        try:
            hooks = caller_of_hook(client, request.payload).hooks
            payload = read_payload(hooks, request.payload, request.delivery)
        except KorgError:
            return None
        # A resident that seems stuck is killed, so it begins no restore.
        if payload is None or payload.event == "probe" or hooks.is_chat_command(payload):
            return None
        faults = Faults(f"{client} {payload.hook_event_name}", raising=True)
        faults.session = session_name(hooks.agent.name, payload.session_id)
        if is_left_to_own_hook(client, hooks.agent, payload.folder, faults.session):
            return hooks.agent.no_objection
        found = project_for(client, payload.folder, faults.session, everywhere)
        if found is None or found.path != self._store:
            return None
        faults.project = project = self._open(found)
        if project.root in self.folders and payload.event in _FULL_SCANS:
            self.folders[project.root].rescan()
        told = deliver(hooks, payload, project, faults, self._watched)
        faults.settle()
        return told or hooks.agent.no_objection

    def _become_caller(self, request: Request) -> None:
        """Takes on the hook's environment and umask, so as to act as the direct hook would."""
        if request.environment != self._environment:
            self._environment = {}
            os.environb.clear()
            os.environb.update(request.environment)
            self._environment = request.environment
        os.umask(request.umask)

    def _open(self, found: Project) -> Project:
        """The open project, or else `found` if its root, format, key or ledger file has changed."""
        ledger = stamp(found.path / "ledger.jsonl")
        inode = ledger and ledger[0]
        basis = found.first_root, found.format_version, stamp(key_path(found.home)), inode
        if self._project is None or basis != self._basis:
            self.close()
            self._project, self._basis = found, basis
            found.store.syncing = self._threads.map
        if found is not self._project:
            found.__exit__()
        self._project = self._project.for_folder(found.linked, found.root)
        return self._project

    def _watched(self, project: Project, settings: SnapshotSettings) -> WatchedFolder | None:
        """The watched folder, or None while the system has no watcher to give."""
        root, folders = project.root, self.folders
        if (old := folders.get(root)) and (old.settings, old.linked) != (settings, project.linked):
            self._drop_folder(root)
        try:
            folders[root] = (
                folders.pop(root)
                if root in folders
                else WatchedFolder(
                    root, project.store, settings, scan_cache(project), restorable=True
                )
            )
        except OSError:
            return None
        if len(folders) > _MOST_WATCHED:
            self._drop_folder(next(iter(folders)))
        if (variables := [*map(os.environ.get, _GIT_VARIABLES)]) != self._git_variables:
            self._git_variables = variables
            for folder in folders.values():
                folder.rescan()
        return folders[root]

    def _drop_folder(self, root: Path) -> None:
        self.folders.pop(root).close()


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
            handler.rest()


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

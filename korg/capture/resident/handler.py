"""What a resident does for a request: it records the hook in the project that it keeps open."""

import io
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

from korg.agents.identity import session_name
from korg.agents.registry import caller_of_hook
from korg.capture.hooks import Faults, deliver, is_left_to_own_hook, project_for, read_payload
from korg.capture.resident.installation import stamp
from korg.errors import KorgError
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.record import Recorder, scan_cache
from korg.ledger.keys import key_path
from korg.settings import SnapshotSettings
from korg.workspace.scan import WatchedFolder

# A watcher misses writes through mmap and through outside hard links. These hooks begin a check.
_CHECKED = ("session_start", "prompt", "stop", "sub_agent_stop", "session_end")
# These say which git runs, and which of the user's ignore rules it finds.
_GIT_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME")
_SYNCS_AT_ONCE = 8
# Each watched worktree takes an inotify instance or an FSEvents stream, and a user has few.
_MOST_WATCHED = 16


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
        # By root: the project, session and working directory of the hook that began a check.
        self._checks: dict[Path, tuple[Project, str, bytes]] = {}
        # The roots in which a step has run since a hook last began a check.
        self.mid_turn: set[Path] = set()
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

    def rest(self, is_wanted: Callable[[], bool]) -> None:
        """Does the work that no hook should wait for, until one waits. Call it after each."""
        with (faults := Faults("resident")).caught():
            for root in list(self._checks):
                if self.folders[root].check(is_wanted):
                    self._record_check(root)
        if faults.failure:
            # It is only logged, and is no gap, as the next hook scans fully.
            faults.settle()
            self.close()
        if self._project:
            self._project.store.release()
            # This question brings the ledger's index up to date.
            self._project.ledger.progress()

    def save_caches(self) -> None:
        """Spares the next process reading what this one has stored. It waits for no lock."""
        if self._project:
            with self._project.lock.held_within(0) as is_free:
                for folder in self.folders.values() if is_free else ():
                    folder.save_cache()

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
        if project.root in self.folders and payload.event in _CHECKED:
            tip = project.ledger.last()
            self.folders[project.root].begin_check(tip.seq + 1 if tip else 1)
            self._checks[project.root] = project, faults.session, request.folder
            self.mid_turn.discard(project.root)
        elif payload.event in ("call_start", "call_end"):
            self.mid_turn.add(project.root)
        told = deliver(hooks, payload, project, faults, self._watched)
        faults.settle()
        return told or hooks.agent.no_objection

    def _record_check(self, root: Path) -> None:
        """While the history is busy, this is left to the next rest or the next step."""
        (project, session, here), folder = self._checks[root], self.folders[root]
        with project.lock.held_within(0) as is_free, chdir(here):
            if is_free:
                Recorder(project, folder.settings, session, None, Actor.HOOK, folder).look_late()
                folder.tidy()
                del self._checks[root]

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
        self._checks.pop(root, None)
        self.folders.pop(root).close()

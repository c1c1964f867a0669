"""One hook, handled as its own process would handle it."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import NamedTuple

from korg.agents.identity import session_name
from korg.agents.registry import agent_named
from korg.capture.hooks import Faults, deliver, project_for, read_payload
from korg.capture.resident.state import ResidentState
from korg.errors import KorgError

# A watcher misses writes through mmap and through outside hard links. These hooks find them.
_FULL_SCANS = ("session_start", "prompt", "stop", "sub_agent_stop", "session_end")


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


class Handler:
    def __init__(self, store: Path, state: ResidentState) -> None:
        self._store, self._state = store, state
        self._environment = dict(os.environb)

    def reply(self, request: Request) -> tuple[bytes, bytes] | None:
        """The hook's stdout and stderr. None, like an exception, leaves it to the direct hook."""
        if request.encoding != sys.getfilesystemencoding():
            return None
        with self._as_caller(request), redirect_stderr(io.StringIO()) as warnings:
            told = self._answer(request)
        if told is None:
            return None
        return (told and f"{told}\n").encode(), warnings.getvalue().encode(errors="replace")

    def _answer(self, request: Request) -> str | None:
        client, everywhere = request.words[0], "--global" in request.words[1:]
        try:
            hooks = agent_named(client, "hooks").hooks
            payload = read_payload(hooks, request.payload, request.delivery)
        except KorgError:
            return None
        if payload is None or payload.event == "probe":
            return None
        faults = Faults(f"{client} {payload.hook_event_name}", raising=True)
        faults.session = session_name(client, payload.session_id)
        found = project_for(client, payload.folder, faults.session, everywhere)
        if found is None or found.path != self._store:
            return None
        faults.project = project = self._state.project(found)
        if self._state.folder and payload.event in _FULL_SCANS:
            self._state.folder.rescan()
        told = deliver(hooks, payload, project, faults, partial(self._state.watched, project))
        faults.settle()
        return told

    @contextmanager
    def _as_caller(self, request: Request) -> Iterator[None]:
        if request.environment != self._environment:
            self._environment = {}
            os.environb.clear()
            os.environb.update(request.environment)
            self._environment = request.environment
        os.umask(request.umask)
        os.chdir(request.folder)
        try:
            yield
        finally:
            os.chdir("/")

"""Keeps each session's fold in the cache, so that a command applies only the events since.

A session has at most two files: its whole fold, and one from a later prompt on. A file counts only
if it is whole, this korg made it, its last event is in the ledger, and nothing was erased since.
"""

import hashlib
import marshal
import os
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import PathFinder
from typing import NamedTuple, Self

from korg.history.events import Forgotten, SnapshotsDropped
from korg.history.project import Project
from korg.history.sessions.freezing import FrozenPrompts, freeze, thaw
from korg.history.sessions.reading import SessionSummary, catch_up, summarise
from korg.history.sessions.state import SessionState
from korg.text import well_formed

_FOLDER = "cache/sessions"


class _Saved(NamedTuple):
    stamp: str
    # It holds the session's events after this seq, up to the last.
    after: int
    last_seq: int
    last_hash: str
    state: bytes
    prompts: dict[int, bytes]


class Folds:
    """Reads sessions through the cache. Leaving the block saves all that was worked out in it."""

    def __init__(self, project: Project) -> None:
        self._project, self._folder = project, -1
        # Each with the seq that it begins after, and how far it was in the cache.
        self._read: list[tuple[SessionState, FrozenPrompts, int, tuple[int, int]]] = []

    def __enter__(self) -> Self:
        path = self._project.path / _FOLDER
        # Once `erase_folds` has removed this folder, nothing can be saved in it.
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.mkdir(mode=0o700, exist_ok=True)
            self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._folder < 0:
            return
        try:
            for state, prompts, after, cached in () if failure else self._read:
                if (state.last_seq, state.bill.priced) != cached or prompts.has_news():
                    self._save(state, prompts, after)
        finally:
            os.close(self._folder)

    def session(self, name: str, since: int = 0) -> SessionState:
        """The session as it is now. With `since`, it may lack what came before that event."""
        stamp, after = self._stamp, max(since - 1, 0)
        files = (self._load(_file(name, whole), stamp) for whole in [False] * bool(after) + [True])
        # One that ends before `since` would have to apply events that nobody asked for.
        if saved := next((s for s in files if s and s.after <= after <= s.last_seq), None):
            prompts = FrozenPrompts(self._project, saved.prompts)
            state: SessionState = thaw(saved.state, prompts)
            after = saved.after
        else:
            prompts = FrozenPrompts(self._project, {})
            state = SessionState(name, after, prompts=prompts)
        self._read.append((state, prompts, after, (state.last_seq, state.bill.priced)))
        for _ in catch_up(self._project, state):
            pass
        return state

    @cached_property
    def _stamp(self) -> str:
        project, ledger = self._project, self._project.ledger
        erasures = [ledger.last(type=kind.TYPE) for kind in (Forgotten, SnapshotsDropped)]
        # A pull may bring files and texts for old events.
        events = [*erasures, ledger.last() if project.pulled else None]
        texts = ledger.texts.path
        inode = texts.stat().st_ino if texts.exists() else 0
        return f"{_code_stamp()} {inode} {[event and event.hash for event in events]}"

    def _load(self, file: str, stamp: str) -> _Saved | None:
        with suppress(OSError, ValueError, TypeError, EOFError):
            with open(file, "rb", opener=self._open) as opened:
                checksum, data = opened.read(4), opened.read()
            saved = _Saved(*marshal.loads(data)) if checksum == _checksum(data) else None
            if saved and saved.stamp == stamp:
                last = self._project.ledger.last(through=saved.last_seq)
                return saved if last and last.hash == saved.last_hash else None
        return None

    def _save(self, state: SessionState, prompts: FrozenPrompts, after: int) -> None:
        if not state.last:
            return
        saved = (self._stamp, after, state.last_seq, state.last.hash, freeze(state))
        data = marshal.dumps((*saved, prompts.frozen()))
        # In place and without a sync: the checksum shows a file that is torn, or half written.
        with (
            suppress(OSError),
            self._project.ledger.lock.held(),
            open(_file(state.session, not after), "wb", opener=self._open) as file,
        ):
            file.write(_checksum(data) + data)

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)


def summarise_sessions(
    project: Project, names: Iterable[str], *, priced: bool = True
) -> list[SessionSummary]:
    with Folds(project) as folds:
        return [summarise(project, folds.session(name), priced=priced) for name in names]


def erase_folds(project: Project) -> None:
    import shutil

    with project.ledger.lock.held(), suppress(FileNotFoundError):
        shutil.rmtree(project.path / _FOLDER)


def _file(session: str, whole: bool) -> str:
    name = hashlib.sha256(well_formed(session).encode()).hexdigest()[:32]
    return name if whole else f"{name}-end"


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


@cache
def _code_stamp() -> str:
    """Changes when Python, korg or the table of prices is installed again."""
    prices = PathFinder.find_spec("genai_prices")
    files = [entry.path for entry in os.scandir(os.path.dirname(__file__)) if entry.is_file()]
    files += [prices.origin] if prices and prices.origin else []
    return f"{sys.hexversion} {sum(os.stat(file).st_ctime_ns for file in files)}"

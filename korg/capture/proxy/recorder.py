"""Records the proxy's traffic on one thread, so that a fault or a delay there stops no request."""

import asyncio
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from starlette.requests import Request

from korg.capture.proxy.conversation import Conversation
from korg.capture.proxy.decoding import Unreadable
from korg.errors import KorgError
from korg.history.events import Actor
from korg.history.project import Project
from korg.history.record import new_session, recording
from korg.ledger.events import PROMPT
from korg.ledger.redaction import PLACEHOLDER
from korg.settings import SnapshotSettings
from korg.text import count

PATIENCE_SECONDS = 30
_KEY_NAME = re.compile(r"^key$|auth|(api|access|subscription)[-_]?key|token$|secret", re.IGNORECASE)

# Such as `ollama` or `EMPTY`. Removing one would mangle ordinary text.
_STAND_IN = re.compile(r".{0,3}|[A-Za-z]{,7}|[0-9]{,7}")


class Keys:
    """The API keys that requests carry, kept in memory only to take them out of events."""

    def __init__(self) -> None:
        self._keys: list[str] = []

    def learn(self, request: Request) -> None:
        named = [*request.headers.items(), *request.query_params.multi_items()]
        found = {value.rpartition(" ")[2] for name, value in named if _KEY_NAME.search(name)}
        keys = {key for key in found if not _STAND_IN.fullmatch(key)}.union(self._keys)
        # The longest first, as one may contain another.
        self._keys = sorted(keys, key=len, reverse=True)

    def scrub(self, value: Any) -> Any:
        """Works on parsed values, so neither an escape nor a split across events hides a key."""
        if isinstance(value, dict):
            return {self.scrub(name): self.scrub(member) for name, member in value.items()}
        if isinstance(value, list):
            return [self.scrub(member) for member in value]
        if isinstance(value, str):
            for key in self._keys:
                value = value.replace(key, f"{PLACEHOLDER}token]")
        return value


class ProxyRecorder:
    """Only `submit`, `caught_up` and leaving the context belong on another thread than its own."""

    def __init__(
        self, project: Project, settings: SnapshotSettings, tell: Callable[[str], None]
    ) -> None:
        self.project = project
        self.keys = Keys()
        # For gaps in traffic whose session is not known.
        self.own_session = new_session("proxy")
        self.turns = self.gaps = 0
        self._settings = settings
        self._tell = tell
        self._thread = ThreadPoolExecutor(1)
        self._open: dict[str, tuple[Conversation, ExitStack]] = {}
        self._unwritten_gaps = 0
        self._left_to_hooks: set[str] = set()

    def submit(self, job: Callable[[], None]) -> Future[None]:
        """Jobs run in the order of submission, and each makes a gap of its own faults."""
        return self._thread.submit(self._run, job)

    async def caught_up(self, job: Future[None]) -> bool:
        done, _ = await asyncio.wait([asyncio.wrap_future(job)], timeout=PATIENCE_SECONDS)
        return bool(done)

    def conversation(self, session: str) -> Conversation:
        """The session's writer. It stays open until a job ends with none of its steps open."""
        if session not in self._open:
            stack = ExitStack()
            recorder = stack.enter_context(
                recording(self.project, self._settings, session, Actor.PROXY)
            )
            self._open[session] = Conversation(recorder), stack
        return self._open[session][0]

    def leaves_to_hooks(self, session: str) -> bool:
        """Whether hooks record the session. A prompt's hook fires before its request is sent."""
        prompt = self.project.ledger.last(session=session, tool=PROMPT)
        hooked = prompt is not None and prompt.recorded_by == Actor.HOOK
        if hooked and session not in self._left_to_hooks:
            self._left_to_hooks.add(session)
            self._tell(f"Hooks record {session}, so the proxy only forwards it.")
        return hooked

    def gap(self, reason: str, session: str | None = None, cause: int | None = None) -> None:
        self.gaps += 1
        try:
            self.conversation(session or self.own_session).gap(reason, cause)
        except Exception:
            self._unwritten_gaps += 1
        self._tell(f"Gap: {reason}")

    def explain(self, fault: Exception) -> str:
        """A safe description of `fault`. An unexpected one may quote a key, so it is only named."""
        if isinstance(fault, Unreadable | KorgError | OSError):
            return str(self.keys.scrub(str(fault))).rstrip(".")
        return type(fault).__name__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.submit(self._abandon_all)
        self._thread.shutdown()

    def _abandon_all(self) -> None:
        for session, (conversation, _) in list(self._open.items()):
            with self._guarded(session):
                conversation.abandon_all()

    def _run(self, job: Callable[[], None]) -> None:
        if missed := self._unwritten_gaps:
            with suppress(Exception):
                reason = f"The proxy could not write to the store {count(missed, 'time')}."
                self.conversation(self.own_session).gap(reason, None)
                self._unwritten_gaps = 0
        job()
        for session, (conversation, stack) in list(self._open.items()):
            with self._guarded(session):
                conversation.abandon_stale()
            if not conversation.running:
                del self._open[session]
                with suppress(Exception):
                    stack.close()

    @contextmanager
    def _guarded(self, session: str) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            self.gap(f"The proxy could not close a step: {self.explain(fault)}.", session)

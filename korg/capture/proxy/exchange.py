"""One request and its reply, read as they pass. Nothing here raises into the traffic."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import httpx

from korg.agents.identity import disguised_session, inference_id
from korg.agents.transcripts.records import parsed_object, present
from korg.capture.proxy.decoding import Copy, Documents, Unreadable
from korg.capture.proxy.dialects import anthropic, chat, responses
from korg.capture.proxy.messages import (
    Ask,
    GrowingCall,
    Item,
    Reply,
    Speaker,
    ToolCall,
    ask_of,
    speaker_by_start,
    speaker_in,
)
from korg.capture.proxy.recorder import ProxyRecorder
from korg.history.record import Call, EventContext
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE

# How long a complete call waits for the end of its reply, so that the reply can be its cause.
HOLD_SECONDS = 1.0

_PassOn = Callable[[bytes], Awaitable[None]]


class Dialect(NamedTuple):
    history: Callable[[Json], list[Item]]
    # Adds a whole answer, or one event of a stream, to the reply.
    read: Callable[[Reply, Json], None]


_BY_ENDING = {
    "/chat/completions": Dialect(chat.history, chat.read),
    "/responses": Dialect(responses.history, responses.read),
    "/v1/messages": Dialect(anthropic.history, anthropic.read),
    "/api/chat": Dialect(chat.history, chat.read_ollama),
    "/api/generate": Dialect(chat.generate_history, chat.read_ollama),
}


def dialect_of(method: str, path: str) -> Dialect | None:
    found = (dialect for ending, dialect in _BY_ENDING.items() if path.endswith(ending))
    return next(found, None) if method == "POST" else None


class Exchange:
    """The forwarding code calls the public methods. `_write_…` runs on the recorder's thread."""

    def __init__(
        self,
        recorder: ProxyRecorder,
        dialect: Dialect,
        headers: Mapping[str, str],
        body: bytes | None,
    ) -> None:
        """`body` is None if it was too long to keep."""
        self._recorder = recorder
        self._dialect = dialect
        self._began = time.monotonic()
        self._reply = Reply()
        self._status: int | None = None
        self._documents: Documents | None = None
        self._started: set[object] = set()
        self._held: list[bytes] = []
        self._is_over = False
        self._job: Future[None] | None = None
        self._speaker: Speaker | None = None
        self._ask: Ask | None = None
        self._cause: int | None = None
        recorder.submit(partial(self._guarded, partial(self._write_request, headers, body)))

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        try:
            encoding, kind = headers.get("content-encoding", ""), headers.get("content-type", "")
            self._documents = Documents(encoding, kind)
        except Unreadable as fault:
            self._give_up(fault)

    async def relay(self, chunks: AsyncIterator[bytes], pass_on: _PassOn) -> None:
        """Streams the reply, so that the client never has a complete call before its snapshot."""
        held_until = 0.0
        try:
            while (chunk := await self._next(chunks, held_until, pass_on)) is not None:
                self._read(chunk)
                if not self._held:
                    held_until = time.monotonic() + HOLD_SECONDS
                self._held.append(chunk)
                if self._is_over or not self._unstarted():
                    await self._release(pass_on)
        except httpx.TransportError:
            self.end("The upstream broke off.")
            await self._release(pass_on)
            raise
        self.end()
        await self._release(pass_on)

    async def _next(self, chunks: AsyncIterator[bytes], due: float, to: _PassOn) -> bytes | None:
        """The next chunk. If it has not come when `due`, the held calls start and are passed on."""
        if not self._held:
            return await anext(chunks, None)
        # A task, because a timeout that cancelled the read would close the connection.
        reading = asyncio.ensure_future(anext(chunks, None))
        try:
            left = due - time.monotonic()
            if left <= 0 or not (await asyncio.wait([reading], timeout=left))[0]:
                self._submit(partial(self._write_calls, self._take_calls()))
                await self._release(to)
            return await reading
        finally:
            reading.cancel()

    async def _release(self, pass_on: _PassOn) -> None:
        await self.written()
        held, self._held = self._held, []
        for chunk in held:
            await pass_on(chunk)

    def _read(self, chunk: bytes) -> None:
        if self._is_over or self._documents is None:
            return
        try:
            for document in self._documents.feed(chunk):
                if self._is_refused():
                    self._reply.fail(document.get("error") or document)
                else:
                    self._dialect.read(self._reply, document)
        except Exception as fault:
            self._give_up(fault)
            return
        # A client may hang up or act at the last event, without waiting for the body's end.
        if self._reply.ended or (self._documents.is_done and self._reply.text):
            self._reply.ended = True
            self.end()

    def end(self, trouble: str | None = None, *, delivered: bool = True) -> None:
        """Record the reply, once. Calls that are not `delivered` to the client never run."""
        if self._is_over:
            return
        reply = self._reply
        if self._is_refused():
            reply.error = reply.error or f"HTTP {self._status}"
        elif reply == Reply() and not trouble:
            self._give_up(Unreadable("it is in no known format"))
            return
        elif not (reply.stop or reply.ended):
            reply.error = trouble or "The reply ended before it was complete."
        calls = self._take_calls() if delivered else []
        self._is_over = True
        took = round(1000 * (time.monotonic() - self._began))
        self._submit(partial(self._write_reply, calls, took))

    async def written(self) -> None:
        job, self._job = self._job, None
        if job and not await self._recorder.caught_up(job):
            late = "The proxy passed on a reply before its snapshot was taken."
            self._recorder.submit(partial(self._write_gap, late))

    def _is_refused(self) -> bool:
        return self._status is not None and self._status >= 300

    def _unstarted(self) -> list[object]:
        reply = self._reply
        is_whole = reply.ended and not reply.error
        complete = (key for key, call in reply.calls.items() if call.complete or is_whole)
        return [key for key in complete if key not in self._started]

    def _take_calls(self) -> list[GrowingCall]:
        keys = self._unstarted()
        self._started.update(keys)
        return [replace(self._reply.calls[key]) for key in keys]

    def _give_up(self, fault: Exception) -> None:
        if self._is_refused():
            self.end()
            return
        self._is_over = True
        reason = f"The proxy could not read a reply: {self._recorder.explain(fault)}."
        self._submit(partial(self._write_gap, reason))

    def _submit(self, job: Callable[[], None]) -> None:
        self._job = self._recorder.submit(partial(self._guarded, job))

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as fault:
            self._write_gap(f"The proxy could not record: {self._recorder.explain(fault)}.")

    def _write_request(self, headers: Mapping[str, str], body: bytes | None) -> None:
        recorder = self._recorder
        self._speaker = speaker_in(recorder.keys.scrub(dict(headers)))
        if self._speaker and recorder.leaves_to_hooks(self._speaker.session):
            return
        try:
            request = recorder.keys.scrub(_parsed(headers, body))
            items = self._dialect.history(request)
            speaker = self._speaker or self._continued(request) or self._begun(request, items)
            self._speaker, ask = speaker, ask_of(request, items, speaker.agent)
        except Exception as fault:
            self._write_gap(f"The proxy could not read a request: {recorder.explain(fault)}.")
            self._speaker = self._speaker or Speaker(recorder.own_session)
            ask = ask_of({}, [], self._speaker.agent)
        # Whatever becomes of the request, its reply is recorded.
        self._ask = ask
        self._cause = recorder.conversation(self._speaker.session).asked(self._speaker, ask)

    def _begun(self, request: Json, items: list[Item]) -> Speaker:
        """The session is named for its first prompt, which the name must not give away."""
        name = speaker_by_start(request, items).session
        return Speaker(disguised_session(self._recorder.project.ledger, name))

    def _continued(self, request: Json) -> Speaker | None:
        earlier, ledger = request.get("previous_response_id"), self._recorder.project.ledger
        turn = ledger.last(source_id=inference_id(earlier)) if earlier else None
        return Speaker(turn.session) if turn else None

    def _write_reply(self, calls: list[GrowingCall], took: int) -> None:
        if not (self._speaker and self._ask):
            return
        reply, scrub = self._reply, self._recorder.keys.scrub
        args = present(model=reply.model or self._ask.model) | reply.usage.args()
        result = reply.usage.result() | present(
            text="".join(reply.text),
            calls=[call.name for call in reply.calls.values()] or None,
            stop=reply.stop,
            error=reply.error,
            status=self._status if self._is_refused() else None,
        )
        turn = Call(self._speaker.agent, INFERENCE, scrub(args), EventContext(self._cause))
        conversation = self._recorder.conversation(self._speaker.session)
        self._cause = conversation.replied(turn, scrub(result), scrub(reply.id), took).seq
        self._recorder.turns += 1
        for search in reply.searches:
            conversation.searched(self._speaker, ToolCall(**scrub(vars(search))), self._cause)
        self._write_calls(calls)

    def _write_calls(self, calls: list[GrowingCall]) -> None:
        if not (self._speaker and self._ask):
            return
        conversation = self._recorder.conversation(self._speaker.session)
        for given in calls:
            parsed = ToolCall.read(given.id, given.name, given.arguments)
            call = ToolCall(**self._recorder.keys.scrub(vars(parsed)))
            conversation.start(self._speaker, self._ask, call, self._cause)

    def _write_gap(self, reason: str) -> None:
        self._recorder.gap(reason, self._speaker.session if self._speaker else None, self._cause)


def _parsed(headers: Mapping[str, str], body: bytes | None) -> Json:
    if body is None:
        raise Unreadable("it is too long")
    copy = Copy(headers.get("content-encoding", ""))
    copy.feed(body)
    if (request := parsed_object(copy.data)) is None:
        raise Unreadable("it is not a JSON object")
    return request

"""Speaks Anthropic's Messages API."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field, structs

from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.runtime.providers.base import Message, Reply, ToolSpec
from korg.runtime.providers.chat import ChatModel, ListedModel, tool_call
from korg.runtime.providers.transport import Transport
from korg.settings import PersonaSettings

API_VERSION = "2023-06-01"
LIMITS = ("max_tokens", "model_context_window_exceeded")


class _Block(Struct):
    type: str
    text: str = ""
    id: str | None = None
    name: str = ""
    input: Any = None


class _Delta(Struct, frozen=True):
    text: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Usage(Struct, frozen=True):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None

    def counted(self) -> Usage:
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        return Usage.from_uncached(self.input_tokens, read, self.output_tokens, written)


class _Message(Struct, kw_only=True):
    model: str = ""
    content: list[_Block] = field(default_factory=list)
    stop_reason: str | None = None
    usage: _Usage = _Usage()


class _Event(_Message):
    """An event of a stream, or with type `message` a whole body."""

    type: str = ""
    index: int = 0
    message: _Message | None = None
    content_block: _Block | None = None
    delta: _Delta = _Delta()


class Anthropic(ChatModel):
    def __init__(self, transport: Transport, persona: PersonaSettings) -> None:
        super().__init__(transport, persona)
        self._api = self._server.path.removesuffix("/v1") + "/v1"
        key = {"x-api-key": self._server.key} if self._server.key else {}
        self._server.headers = {"anthropic-version": API_VERSION} | key

    def look_up(self, deadline: float) -> None:
        path = f"{self._api}/models/{quote(self.name, safe='')}"
        self._transport.get(path, ListedModel, deadline)

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSpec], deadline: float) -> Reply:
        body: Json = {
            "model": self.name,
            "messages": _turns(messages),
            "max_tokens": self._persona.max_tokens,
            "stream": True,
            **self._sampling(("temperature", "top_p")),
        }
        if system := "\n\n".join(m.text for m in messages if m.role == "system"):
            body["system"] = system
        if tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in tools
            ]
        events = self._transport.send(f"{self._api}/messages", body, _Event, deadline)
        if events and not events[0].type:
            raise self._server.unreadable("it has no type")
        whole = events[0] if events and events[0].type == "message" else _assembled(events)
        if whole is None:
            raise self._server.broken_off()
        if whole.stop_reason == "refusal":
            raise self._server.declined()
        cut_off = whole.stop_reason in LIMITS
        # The limit fell in the last block, so a call there is unfinished even if its input parses.
        finished = whole.content[:-1] if cut_off else whole.content
        return Reply(
            text="".join(block.text for block in whole.content),
            calls=tuple(tool_call(b.id, b.name, b.input) for b in finished if b.type == "tool_use"),
            model=whole.model or self.name,
            usage=whole.usage.counted(),
            cut_off=cut_off,
        )


def _assembled(events: list[_Event]) -> _Message | None:
    """The message that a stream spells out, or None if the stream lacks its start or its end."""
    start = next((event.message for event in events if event.message), None)
    end = next((event for event in reversed(events) if event.delta.stop_reason), None)
    if not start or not end:
        return None
    blocks = {event.index: event.content_block for event in events if event.content_block}
    for index, block in blocks.items():
        deltas = [event.delta for event in events if event.index == index]
        block.text += "".join(delta.text for delta in deltas)
        block.input = "".join(delta.partial_json for delta in deltas) or block.input
    # The counts at the end are totals, but need not repeat the prompt's.
    repeated = end.usage.input_tokens is not None and end.usage.counted().input
    prompt = end.usage if repeated else start.usage
    return _Message(
        model=start.model,
        content=list(blocks.values()),
        stop_reason=end.delta.stop_reason,
        usage=structs.replace(prompt, output_tokens=end.usage.output_tokens),
    )


def _turns(messages: Sequence[Message]) -> list[Json]:
    """Alternating turns. All results of one turn's calls must be in the next user turn."""
    spoken = [message for message in messages if message.role != "system" and _blocks(message)]
    turns = groupby(spoken, lambda message: "assistant" if message.role == "assistant" else "user")
    return [
        {"role": role, "content": [block for message in turn for block in _blocks(message)]}
        for role, turn in turns
    ]


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    # The API refuses a text block that is blank.
    text: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.calls
    ]

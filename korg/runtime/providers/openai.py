"""Speaks OpenAI's Chat Completions API, as xAI and most local servers do too."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.runtime.providers.base import Message, ProviderError, Reply, ToolCall, ToolSpec
from korg.runtime.providers.chat import ChatModel, ListedModel, tool_call
from korg.runtime.providers.transport import Transport
from korg.settings import PersonaSettings
from korg.text import some

ROUTE = "/chat/completions"


class _Function(Struct, frozen=True):
    name: str | None = None
    arguments: Any = None


class _CallPart(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()


class _Content(Struct, frozen=True):
    content: str | None = None
    refusal: str | None = None
    tool_calls: tuple[_CallPart, ...] | None = None


class _Choice(Struct):
    delta: _Content | None = None
    message: _Content | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    """An event of a stream, its [DONE] mark, or a whole body."""

    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    done: bool = False


class _Models(Struct):
    data: list[ListedModel] | None


class _Draft(Struct):
    id: str | None
    name: str = ""
    arguments: str = ""


class OpenAI(ChatModel):
    def __init__(self, transport: Transport, persona: PersonaSettings) -> None:
        super().__init__(transport, persona)
        self._path = (self._server.path or "/v1").removesuffix(ROUTE) + ROUTE
        # OpenAI's newer models refuse `max_tokens`; many other servers know nothing else.
        own = self._server.hosted and self.provider == "openai"
        self._fields: Json = {
            "max_completion_tokens" if own else "max_tokens": persona.max_tokens,
            "stream_options": {"include_usage": True},
        }

    def look_up(self, deadline: float) -> None:
        path = self._path.removesuffix(ROUTE) + "/models"
        listed = self._transport.get(path, _Models, deadline).data or []
        names = [model.id for model in listed]
        if self.name in names or f"{self.name}:latest" in names:
            return
        # An alias may work without being listed.
        with suppress(ProviderError):
            self._transport.get(f"{path}/{quote(self.name, safe='')}", ListedModel, deadline)
            return
        raise ProviderError(
            f"The {self.provider} server at {self._server.address} lists no model `{self.name}`.",
            f"Pass --model with one that it has: {self._server.quote(some(names)) or 'none'}.",
            # A server with one model may answer to any name.
            kind="refused" if len(names) == 1 else "missing_model",
        )

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSpec], deadline: float) -> Reply:
        body = self._chat_body(map(_message, messages), tools) | self._sampling() | self._fields
        try:
            chunks = self._transport.send(self._path, body, _Chunk, deadline)
        except ProviderError as error:
            if error.kind == "refused" and self._adapt(error.message):
                return self.ask(messages, tools, deadline)
            raise
        return self._reply(chunks)

    def _adapt(self, complaint: str) -> bool:
        """Stop sending a field of ours that the server names. Each can be given up only once."""
        if "max_completion_tokens" in complaint and "max_tokens" in self._fields:
            self._fields["max_completion_tokens"] = self._fields.pop("max_tokens")
            return True
        return "stream_options" in complaint and bool(self._fields.pop("stream_options", None))

    def _reply(self, chunks: list[_Chunk]) -> Reply:
        choices = [chunk.choices[0] for chunk in chunks if chunk.choices]
        if chunks and not choices:
            raise self._server.unreadable("it has no choices")
        reasons = {choice.finish_reason for choice in choices if choice.finish_reason}
        ended = reasons or any(c.done for c in chunks) or any(c.message for c in choices)
        if not ended or "error" in reasons:
            raise self._server.broken_off()
        if "content_filter" in reasons:
            raise self._server.declined()
        contents = [choice.delta or choice.message or _Content() for choice in choices]
        parts = (part for content in contents for part in content.tool_calls or ())
        usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), _Usage())
        return Reply(
            text="".join(content.content or content.refusal or "" for content in contents),
            calls=_calls(parts, cut_off="length" in reasons),
            model=next((chunk.model for chunk in chunks if chunk.model), self.name),
            usage=Usage(input=usage.prompt_tokens, output=usage.completion_tokens),
            cut_off="length" in reasons,
        )


def _calls(parts: Iterable[_CallPart], *, cut_off: bool) -> tuple[ToolCall, ...]:
    drafts: list[_Draft] = []
    open_at: dict[int | None, _Draft] = {}
    for part in parts:
        name, piece = part.function.name, part.function.arguments
        draft = open_at.get(part.index)
        # Some servers give every call the same index, or none: a new id or name starts the next.
        if not draft or (name and (part.id != draft.id if part.id else part.index is None)):
            draft = open_at[part.index] = _Draft(part.id)
            drafts.append(draft)
        draft.name = name or draft.name
        if piece is not None:
            draft.arguments += piece if isinstance(piece, str) else json.dumps(piece)
    # The limit fell in the last call or after it, and some servers close the JSON of a cut call.
    whole = drafts[:-1] if cut_off else drafts
    return tuple(tool_call(draft.id, draft.name, draft.arguments) for draft in whole)


def _message(message: Message) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in message.calls
        ]
    if message.role == "tool":
        wire["tool_call_id"] = message.call_id
    return wire

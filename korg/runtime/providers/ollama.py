"""Speaks Ollama's native API, as its OpenAI-compatible one may silently cut a long prompt."""

import re
import time
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.runtime.providers.base import Message, PromptTooLong, ProviderError, Reply, ToolSpec
from korg.runtime.providers.chat import ChatModel, tool_call
from korg.runtime.providers.transport import Transport
from korg.settings import PersonaSettings

# Room for several files and a reply. A model's full context can need more memory than its weights.
DEFAULT_CONTEXT = 16_384
SHOW_SECONDS = 30


class _Details(Struct):
    capabilities: list[str] | None = None
    model_info: Json | None = None
    # The PARAMETER lines of the model's Modelfile.
    parameters: str = ""

    @property
    def longest_context(self) -> int | None:
        info = self.model_info or {}
        length = info.get(f"{info.get('general.architecture')}.context_length")
        return length if isinstance(length, int) else None


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Content(Struct, frozen=True):
    content: str | None = None
    tool_calls: tuple[_Call, ...] | None = None


class _Line(Struct):
    done: bool
    model: str = ""
    message: _Content = _Content()
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


class Ollama(ChatModel):
    def __init__(self, transport: Transport, persona: PersonaSettings, num_ctx: int | None) -> None:
        super().__init__(transport, persona)
        self._api = self._server.path.removesuffix("/v1").removesuffix("/api") + "/api"
        self._num_ctx = num_ctx
        self._details: _Details | None = None

    def takes_tools(self) -> bool:
        deadline = time.monotonic() + SHOW_SECONDS
        abilities = self._transport.retrying(lambda: self._show(deadline), deadline).capabilities
        return super().takes_tools() and (abilities is None or "tools" in abilities)

    def look_up(self, deadline: float) -> None:
        found = self._transport.send(f"{self._api}/show", {"model": self.name}, _Details, deadline)
        self._details = found[0] if found else None

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSpec], deadline: float) -> Reply:
        details = self._show(deadline)
        usual = re.search(r"^num_ctx\s+(\d+)$", details.parameters, re.MULTILINE)
        wanted = self._num_ctx or (int(usual[1]) if usual else DEFAULT_CONTEXT)
        context = min(wanted, details.longest_context or wanted)
        limits = {"num_ctx": context, "num_predict": self._persona.max_tokens}
        body = self._chat_body(map(_message, messages), tools) | {
            # Otherwise Ollama drops the start of a long prompt, or of a context that the reply
            # has filled, and answers as if nothing were missing.
            "truncate": False,
            "shift": False,
            "options": self._sampling() | limits,
        }
        try:
            lines = self._transport.send(f"{self._api}/chat", body, _Line, deadline)
        except PromptTooLong:
            raise self._too_long(context, details) from None
        if not lines or not lines[-1].done:
            raise self._server.broken_off()
        # A release that does not know `truncate` cuts the prompt to exactly the context.
        if (last := lines[-1]).prompt_eval_count == context:
            raise self._too_long(context, details)
        calls = [call for line in lines for call in line.message.tool_calls or ()]
        return Reply(
            text="".join(line.message.content or "" for line in lines),
            calls=tuple(tool_call(c.id, c.function.name, c.function.arguments) for c in calls),
            model=last.model or self.name,
            usage=Usage(input=last.prompt_eval_count, output=last.eval_count),
            cut_off=last.done_reason == "length",
        )

    def _show(self, deadline: float) -> _Details:
        if self._details is None:
            try:
                self.look_up(deadline)
            except ProviderError as error:
                if error.kind != "refused":  # A gateway may pass on chat requests alone.
                    raise
        self._details = self._details or _Details()
        return self._details

    def _too_long(self, context: int, details: _Details) -> PromptTooLong:
        return PromptTooLong(
            f"The prompt does not fit the {context:,}-token context of {self.name}.",
            "Use a model with a larger context."
            if context == details.longest_context
            else "Raise `num_ctx` under [ollama] in korg.toml.",
        )


def _message(message: Message) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.calls:
        wire["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    if message.role == "tool":
        wire |= {"tool_name": message.tool, "tool_call_id": message.call_id}
    return wire

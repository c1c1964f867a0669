"""What the agent loop says to a model and hears back, whoever serves it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    # Arguments that were not a JSON object arrive as {"_raw": text}.
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    # The call that a `tool` message answers.
    call_id: str | None = None
    tool: str | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...]
    model: str
    # None where the server did not say: a count is never estimated.
    prompt_tokens: int | None
    completion_tokens: int | None
    # The reply stopped at the output or context limit. It holds no half-written call.
    cut_off: bool = False


class Model(Protocol):
    provider: str
    name: str

    def takes_tools(self) -> bool:
        """Whether the model makes native tool calls. Raises `ProviderError`."""

    def reply(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], *, deadline: float
    ) -> Reply:
        """One whole reply by `deadline` (of `time.monotonic`), or a `ProviderError`."""

"""A conversation and a reply, whatever their wire format."""

import json
from dataclasses import dataclass, field
from typing import Any

from korg.agents.registry import all_agents
from korg.history.events import Usage
from korg.ledger.canonical import Json

# What agents send in the user's name.
_NOT_PROMPTS = tuple(prefix for agent in all_agents() for prefix in agent.context_prefixes)


@dataclass(frozen=True)
class Prompt:
    text: str
    from_agent: bool = False


@dataclass(frozen=True)
class Said:
    """A model's words. It may have said none, beside its calls."""

    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    name: str
    args: Json


@dataclass(frozen=True)
class Result:
    id: str | None
    output: str
    failed: bool = False
    name: str | None = None


Item = Prompt | Said | ToolCall | Result


@dataclass
class GrowingCall:
    id: str | None = None
    name: str = ""
    arguments: str = ""
    complete: bool = False

    def extend(self, piece: str) -> None:
        """Some clients run a call as soon as its arguments parse."""
        self.arguments += piece
        if piece.rstrip().endswith("}") and parsed_object(self.arguments) is not None:
            self.complete = True

    def call(self) -> ToolCall:
        return ToolCall(self.id, self.name, arguments_of(self.arguments))


@dataclass
class Reply:
    id: str | None = None
    model: str | None = None
    text: list[str] = field(default_factory=list)
    calls: dict[object, GrowingCall] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    stop: str | None = None
    error: str | None = None
    # The stream has sent its last event.
    ended: bool = False

    def add_call(self, key: object, call: ToolCall) -> None:
        self.calls[key] = GrowingCall(call.id, call.name, json.dumps(call.args), complete=True)

    def fail(self, error: Any) -> None:
        message = error.get("message") if isinstance(error, dict) else error
        self.error = message if isinstance(message, str) else json.dumps(error)
        self.ended = True


def parsed_object(text: str | bytes | bytearray) -> Json | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def arguments_of(value: Any) -> Json:
    """From an object, from JSON text, or from the free text that a custom tool takes."""
    if isinstance(value, dict) or not value:
        return value or {}
    parsed = parsed_object(value) if isinstance(value, str) else None
    return {"input": value} if parsed is None else parsed


def text_of(content: Any) -> str:
    return "\n".join(_texts(content))


def prompts_in(content: Any) -> list[Item]:
    text = "\n".join(t for t in _texts(content) if not t.lstrip().startswith(_NOT_PROMPTS))
    return [Prompt(text)] if text else []


def _texts(content: Any) -> list[str]:
    """A part that is not text, such as an image, leaves only its type."""
    if isinstance(content, list):
        return [part.get("text", f"[{part.get('type')}]") for part in content]
    if isinstance(content, str):
        return [content]
    return [] if content is None else [json.dumps(content)]

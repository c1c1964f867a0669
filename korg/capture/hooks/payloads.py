"""What a client tells a hook, in the same terms for every client."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from korg.capture.hooks import EVENTS
from korg.errors import KorgError

PROBE = "KorgProbe"

_GEMINI_EVENTS = {
    "BeforeAgent": "UserPromptSubmit",
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "AfterAgent": "Stop",
}


class ToolUse(Struct, frozen=True):
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None


class Payload(ToolUse, frozen=True, kw_only=True, dict=True):
    hook_event_name: str
    cwd: str
    session_id: str = ""
    transcript_path: str | None = None
    # Gemini's only way to tell a repeated delivery from a repeated call.
    timestamp: Any = None
    source: Any = None
    prompt: str = ""
    prompt_id: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    agent_transcript_path: str | None = None
    error: Any = None
    duration_ms: float | None = None
    tool_calls: list[ToolUse] = []
    background_tasks: list[dict[str, Any]] | None = None

    @property
    def event(self) -> str:
        """By Claude Code's name for it."""
        return _GEMINI_EVENTS.get(self.hook_event_name, self.hook_event_name)

    @cached_property
    def folder(self) -> Path:
        return Path(self.cwd).resolve()


def read_payload(client: str, data: bytes, delivery: str | None = None) -> Payload | None:
    """None for an event that korg has no use for. `delivery` is the same on a second attempt."""
    if client not in EVENTS:
        raise KorgError(f"korg has no hook for {client!r}.")
    try:
        # The standard parser, because JavaScript clients can send half a surrogate pair.
        fields = json.loads(data)
        if fields["hook_event_name"] not in (*EVENTS[client], PROBE):
            return None
        payload = msgspec.convert(fields, Payload)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise KorgError(f"The input is not a hook's JSON ({error}).") from None
    if payload.event != PROBE and not payload.session_id:
        raise KorgError("The input names no session.")
    if "ToolUse" in payload.event and not payload.tool_name:
        raise KorgError("The input names no tool.")
    has_id = payload.timestamp or payload.tool_use_id
    if payload.event == "UserPromptSubmit":
        has_id = has_id or payload.prompt_id or payload.turn_id
    if delivery and not has_id and payload.event != "PostToolBatch":
        return msgspec.structs.replace(payload, timestamp=delivery)
    return payload

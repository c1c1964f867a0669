"""The names that hooks and transcripts share, so that what both show becomes one event."""

import hashlib
import json
from itertools import count
from typing import TYPE_CHECKING, Any

from korg.ledger.events import start_id as start_id

if TYPE_CHECKING:
    from korg.ledger.ledger import Ledger

CLIENTS = ("claude", "codex", "gemini")

_AGENTS = {"claude": "agent:claude-code", "codex": "agent:codex", "gemini": "agent:gemini-cli"}


def session_name(client: str, session_id: str) -> str:
    """A client's session holds its sub-agents too."""
    return f"{client}-{session_id}"


def agent_name(client: str, sub_agent: str | None = None) -> str:
    return f"{_AGENTS[client]}/{sub_agent}" if sub_agent else _AGENTS[client]


def call_id(client_id: str) -> str:
    """The source id of the event that ends a call, from the client's `tool_use_id`."""
    return f"call:{client_id}"


def inference_id(message_id: str) -> str:
    return f"inference:{message_id}"


def opening_id(sub_agent: str) -> str:
    """The source id of the prompt with which a sub-agent begins."""
    return f"opening:{sub_agent}"


def call_key(tool: str, args: Any) -> str:
    """For a client whose hooks give a call no id. `numbered` makes a source id of it."""
    return f"call:{fingerprint([tool, args])}"


def prompt_key(text: str, turn_id: str | None = None) -> str:
    """`turn_id` is Claude Code's `prompt_id` or Codex's `turn_id`, which several prompts can share.

    `numbered` makes a source id of it.
    """
    return f"prompt:{turn_id or fingerprint(text.strip())}"


def numbered(key: str, occurrence: int) -> str:
    """The source id of a key's first, second, ... occurrence in its session, counted from 1."""
    return f"{key}#{occurrence}"


def next_unused(ledger: "Ledger", session: str, key: str) -> str:
    """The first source id for `key` that is neither recorded nor begun. Hold the project's lock."""
    ids = (numbered(key, occurrence) for occurrence in count(1))
    return next(
        source_id
        for source_id in ids
        if not ledger.last(source_id=source_id, session=session)
        and not ledger.last(source_id=start_id(source_id), session=session)
    )


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]

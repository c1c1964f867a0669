"""Session names and source ids. Ledgers store them, so they must not change.

Hooks, transcripts and the proxy share them, so that what several of them show becomes one event.
"""

import hashlib
import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from korg.ledger.journal import Journal


def session_name(client: str, session_id: str) -> str:
    """The ledger's name for a client's session, which includes its sub-agents."""
    return f"{client}-{session_id}"


def disguised_session(ledger: "Journal", name: str) -> str:
    """The ledger's name for a session whose `name` holds a fingerprint of its words.

    The plain name would let any reader test guesses of them. It stays only if it is recorded.
    """
    return name if ledger.last(session=name) else ledger.disguised(name)


def call_id(client_id: str) -> str:
    """The source id of the event that ends a call, from the client's `tool_use_id`."""
    return f"call:{client_id}"


def inference_id(message_id: str) -> str:
    return f"inference:{message_id}"


def opening_id(sub_agent: str) -> str:
    """The source id of the prompt with which a sub-agent begins."""
    return f"opening:{sub_agent}"


def call_key(tool: str, args: Any, numbered_in: str | None = None) -> str:
    """The key of a call that has no id of its own. `numbered` makes a source id of it.

    Equal calls are counted across the session, or in the sub-agent that `numbered_in` names.
    """
    return f"call:{fingerprint([tool, args, numbered_in] if numbered_in else [tool, args])}"


def prompt_key(text: str, turn_id: str | None = None) -> str:
    """The key of a prompt. Several can share a `turn_id`, so `numbered` makes the source id."""
    return f"prompt:{turn_id or fingerprint(text.strip())}"


def numbered(key: str, occurrence: int) -> str:
    """The source id of a key's first, second, ... occurrence in its session, counted from 1."""
    return f"{key}#{occurrence}"


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]

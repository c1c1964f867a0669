"""The wire formats that the proxy can read, a module each."""

from collections.abc import Callable
from dataclasses import dataclass

from korg.capture.proxy.dialects import anthropic, chat, ollama, responses
from korg.capture.proxy.dialects.shapes import Item, Reply
from korg.ledger.canonical import Json


@dataclass(frozen=True)
class Dialect:
    history: Callable[[Json], list[Item]]
    # Adds a whole answer, or one event of a stream, to the reply.
    read: Callable[[Reply, Json], None]


_BY_ENDING = {
    "/chat/completions": Dialect(chat.history, chat.read),
    "/responses": Dialect(responses.history, responses.read),
    "/v1/messages": Dialect(anthropic.history, anthropic.read),
    "/api/chat": Dialect(chat.history, ollama.read),
    "/api/generate": Dialect(ollama.generate_history, ollama.read),
}


def dialect_of(method: str, path: str) -> Dialect | None:
    found = (dialect for ending, dialect in _BY_ENDING.items() if path.endswith(ending))
    return next(found, None) if method == "POST" else None

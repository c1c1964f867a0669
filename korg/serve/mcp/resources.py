"""The list of resources, and how one is read."""

import json
from base64 import b64encode
from collections.abc import Callable
from typing import NamedTuple

from mcp import types

from korg.errors import KorgError
from korg.ledger.canonical import Json
from korg.ledger.ledger import Ledger
from korg.serve.mcp import bodies, feeds
from korg.serve.mcp.addresses import PREFIX, Address, parse, refusal
from korg.serve.mcp.wire import as_text, explained

_JSON = "application/json"


class Resource(NamedTuple):
    description: str
    body: Callable[[Ledger | None, Address], Json | str | bytes]
    # What a subscriber hears of. Without it, the resource cannot be subscribed to.
    feed: Callable[[Ledger | None, Address], feeds.Feed] | None = None
    mime_type: str | None = _JSON


RESOURCES = {
    "ledger/recent": Resource(
        "Events, newest first. Query: limit, cursor.", bodies.recent, feeds.everything
    ),
    "ledger/heads": Resource(
        "The prompts that began sessions, newest first. Query: limit.",
        bodies.heads,
        feeds.root_prompts,
    ),
    "schema/event": Resource("The JSON Schema of an event to append.", bodies.event_schema),
    "schema/spec": Resource("How to name and link events.", bodies.spec, None, "text/markdown"),
    "stats/integrity": Resource("Counts of events, agents and sessions.", bodies.integrity),
    "session/{root_seq}": Resource("A session's root, size and agents.", bodies.session),
    "session/{root_seq}/summary": Resource(
        "A session's calls in brief, oldest first. Query: limit, cursor, source_agent.",
        bodies.session_summary,
        feeds.session_calls,
    ),
    "session/{root_seq}/events": Resource(
        "A session's events, oldest first. Query: limit, cursor, source_agent.",
        bodies.session_events,
    ),
    "event/{seq_id}": Resource("One event.", bodies.event),
    "agent/{source_agent}/recent": Resource(
        "An agent's calls, newest first. Query: limit, cursor.", bodies.agent_recent, feeds.of_agent
    ),
    "blob/{sha256}": Resource("A large value that an event refers to.", bodies.blob, None, None),
}


def fixed_resources() -> list[types.Resource]:
    return [
        types.Resource(
            uri=PREFIX + path, name=path, description=each.description, mime_type=each.mime_type
        )
        for path, each in RESOURCES.items()
        if "{" not in path
    ]


def templates() -> list[types.ResourceTemplate]:
    return [
        types.ResourceTemplate(
            uri_template=PREFIX + path,
            name=path,
            description=each.description,
            mime_type=each.mime_type,
        )
        for path, each in RESOURCES.items()
        if "{" in path
    ]


def feed_of(ledger: Ledger | None, uri: str) -> feeds.Feed:
    address = parse(uri, list(RESOURCES))
    feed = RESOURCES[address.template].feed
    if feed is None:
        paths = ", ".join(path for path, each in RESOURCES.items() if each.feed)
        raise address.refusal("not_subscribable", f"Only these can be subscribed to: {paths}.")
    return feed(ledger, address)


def read(
    find_ledger: Callable[[], Ledger | None], uri: str
) -> types.TextResourceContents | types.BlobResourceContents:
    address = parse(uri, list(RESOURCES))
    resource = RESOURCES[address.template]
    try:
        body = resource.body(find_ledger(), address)
    except (KorgError, OSError) as error:
        raise refusal(uri, "internal_error", explained(error), types.INTERNAL_ERROR) from None
    if isinstance(body, bytes):
        return _blob(uri, body)
    text = body if isinstance(body, str) else as_text(body)
    return types.TextResourceContents(uri=uri, mime_type=resource.mime_type, text=text)


def _blob(uri: str, data: bytes) -> types.TextResourceContents | types.BlobResourceContents:
    try:
        json.loads(text := data.decode())
    except (ValueError, RecursionError):
        encoded = b64encode(data).decode()
        return types.BlobResourceContents(
            uri=uri, mime_type="application/octet-stream", blob=encoded
        )
    return types.TextResourceContents(uri=uri, mime_type=_JSON, text=text)

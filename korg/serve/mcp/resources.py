"""The `korg://local/` resources, in korg 0.1's shapes, and how they are listed and read."""

import json
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

from mcp import types
from mcp.types import INTERNAL_ERROR

from korg.errors import KorgError
from korg.history.events import AgentToolCall, AnyEvent, body_of
from korg.history.read import Entry
from korg.history.record import OutsideCall
from korg.history.sessions import Prompt
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import Json
from korg.ledger.events import PROMPT, Event
from korg.ledger.ledger import Ledger
from korg.serve.mcp import feeds
from korg.serve.mcp.addresses import PREFIX, Address, parse, refusal
from korg.serve.mcp.wire import as_text, explained, schema_of

MAX_BLOB_BYTES = 10 * 2**20
PREVIEW_CHARS = 120


def recent(ledger: Ledger | None, address: Address) -> Json:
    return _page(feeds.everything(ledger, address).before(address.cursor), address.limit(50, 500))


def agent_recent(ledger: Ledger | None, address: Address) -> Json:
    page = _page(feeds.of_agent(ledger, address).before(address.cursor), address.limit(50, 500))
    return page | {"source_agent": address.variable}


def session_events(ledger: Ledger | None, address: Address) -> Json:
    events = feeds.session_events(ledger, address).after(address.cursor)
    return _page(events, address.limit(50, 500))


def session_summary(ledger: Ledger | None, address: Address) -> Json:
    def row(call: Event) -> Json:
        body = body_of(call, ledger)
        refs = body.read_as(AnyEvent).payload_refs or body.read_as(AgentToolCall).source_refs
        return call_row(call) | {"has_payload_refs": bool(refs)}

    calls = feeds.session_calls(ledger, address).after(address.cursor)
    return _page(calls, address.limit(100, 1000), row)


def call_row(call: Event) -> Json:
    return {
        "seq_id": call.seq,
        "source_agent": call.agent,
        "tool_name": call.tool,
        "triggered_by": call.parent,
        "success": call.success,
        "duration_ms": AgentToolCall.of(call, None).duration_ms,
    }


def heads(ledger: Ledger | None, address: Address) -> Json:
    found = [
        {
            "seq_id": root.seq,
            "source_agent": root.agent,
            "prompt_preview": Prompt(root.seq, Entry(root, ledger=ledger)).text[:PREVIEW_CHARS],
        }
        for root in islice(feeds.root_prompts(ledger, address).before(None), address.limit(50, 200))
    ]
    return {"heads": found, "count": len(found)}


def session(ledger: Ledger | None, address: Address) -> Json:
    root = last = feeds.event_named(ledger, address)
    agents: Counter[str | None] = Counter()
    for last in feeds.session_events(ledger, address).after(None):
        agents[last.agent] += 1
    named = sorted(filter(None, agents))
    return {
        "root_seq": root.seq,
        "root_event": root.shown,
        "total_events": agents.total(),
        "agent_count": len(named),
        "agents": named,
        "first_seq": root.seq,
        "last_seq": last.seq,
        "last_event_at": last.timestamp,
        "last_event_seq": last.seq,
        "schema_version": root.envelope["schema_version"],
    }


def event(ledger: Ledger | None, address: Address) -> Json:
    return feeds.event_named(ledger, address).shown


def integrity(ledger: Ledger | None, address: Address) -> Json:
    agents: Counter[str] = Counter()
    versions: Counter[str] = Counter()
    roots = 0
    for each in feeds.everything(ledger, address).after(None):
        versions[each.envelope["schema_version"]] += 1
        roots += each.tool == PROMPT and each.parent is None
        if each.agent:
            agents[each.agent] += 1
    return {
        "sample_size": versions.total(),
        "total_agents_seen": len(agents),
        "source_agent_counts": agents,
        "schema_version_distribution": versions,
        "root_sessions_in_sample": roots,
        "note": "These are counts. The tool korg_verify checks hashes and signatures.",
    }


def event_schema(ledger: Ledger | None, address: Address) -> Json:
    return schema_of(OutsideCall)


def spec(ledger: Ledger | None, address: Address) -> str:
    return files("korg.serve.mcp").joinpath("spec.md").read_text("utf-8")


def blob(ledger: Ledger | None, address: Address) -> bytes:
    name = address.sha256
    if ledger is None or not ledger.blobs.path(name).exists():
        raise address.refusal("not_found", f"Blob {name[:12]} is not in the store.")
    if (size := ledger.blobs.path(name).stat().st_size) > MAX_BLOB_BYTES:
        raise refusal(
            address.uri,
            "blob_too_large",
            f"The blob is over {MAX_BLOB_BYTES >> 20} MiB. `korg serve` gives it over HTTP.",
            INTERNAL_ERROR,
            sha256=name,
            size_bytes=size,
            http_url=f"http://127.0.0.1:8080/api/blob/{name}",
        )
    try:
        return ledger.blobs.get(name)
    except MissingBlob as error:
        raise address.refusal("not_found", error.message) from None


def _page(
    events: Iterator[Event], limit: int, show: Callable[[Event], Json] = lambda e: e.shown
) -> Json:
    shown = list(islice(events, limit))
    more = next(events, None) is not None
    return {
        "events": [show(each) for each in shown],
        "next_cursor": shown[-1].seq if more else None,
        "has_more": more,
    }


_JSON = "application/json"


class Resource(NamedTuple):
    description: str
    body: Callable[[Ledger | None, Address], Json | str | bytes]
    # What a subscriber hears of. Without it, the resource cannot be subscribed to.
    feed: Callable[[Ledger | None, Address], feeds.Feed] | None = None
    mime_type: str | None = _JSON


RESOURCES = {
    "ledger/recent": Resource(
        "Events, newest first. Query: limit, cursor.", recent, feeds.everything
    ),
    "ledger/heads": Resource(
        "The prompts that began sessions, newest first. Query: limit.",
        heads,
        feeds.root_prompts,
    ),
    "schema/event": Resource("The JSON Schema of an event to append.", event_schema),
    "schema/spec": Resource("How to name and link events.", spec, None, "text/markdown"),
    "stats/integrity": Resource("Counts of events, agents and sessions.", integrity),
    "session/{root_seq}": Resource("A session's root, size and agents.", session),
    "session/{root_seq}/summary": Resource(
        "A session's calls in brief, oldest first. Query: limit, cursor, source_agent.",
        session_summary,
        feeds.session_calls,
    ),
    "session/{root_seq}/events": Resource(
        "A session's events, oldest first. Query: limit, cursor, source_agent.",
        session_events,
    ),
    "event/{seq_id}": Resource("One event.", event),
    "agent/{source_agent}/recent": Resource(
        "An agent's calls, newest first. Query: limit, cursor.", agent_recent, feeds.of_agent
    ),
    "blob/{sha256}": Resource("A large value that an event refers to.", blob, None, None),
}


async def list_fixed(*_: object) -> types.ListResourcesResult:
    fixed = [path for path in RESOURCES if "{" not in path]
    listed = [types.Resource(uri=PREFIX + path, **_about(path)) for path in fixed]
    return types.ListResourcesResult(resources=listed)


async def list_templates(*_: object) -> types.ListResourceTemplatesResult:
    paths = [path for path in RESOURCES if "{" in path]
    listed = [types.ResourceTemplate(uri_template=PREFIX + path, **_about(path)) for path in paths]
    return types.ListResourceTemplatesResult(resource_templates=listed)


def _about(path: str) -> Json:
    resource = RESOURCES[path]
    return {"name": path, "description": resource.description, "mime_type": resource.mime_type}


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

"""Extracts from an event the text that is searched."""

import json
from typing import Any, NamedTuple

from korg.history.events import Actor, AgentToolCall, StepStarted, read_fields
from korg.ledger.blobs import Blobs, MissingBlob, ValueReader
from korg.ledger.events import INFERENCE, PROMPT, Event
from korg.ledger.untrusted import texts_in
from korg.text import well_formed

FIELD_CHARS = 200_000
MAX_BLOB_BYTES = 16 * 2**20
GIST_CHARS = 600

_PART_CHARS = 300
_TELLING_ARGS = ("file_path", "command", "description", "query", "pattern", "url")


class Document(NamedTuple):
    seq: int
    session: str
    agent: str
    tool: str
    timestamp: str | None
    # The event in brief, as korg 0.1 indexed it. Meaning and substrings are looked for here.
    gist: str


class _SearchReader(ValueReader):
    """Reads a blob that is missing or very large as an empty text."""

    def top(self, stored: Any) -> Any:
        match stored:
            case {"_ref": _, "size_bytes": int(size)} if size > MAX_BLOB_BYTES:
                return ""
        try:
            return super().top(stored)
        except MissingBlob:
            return ""


def read_document(event: Event, blobs: Blobs) -> tuple[Document, str] | None:
    """The document of a call or of a step's start, and all its text. Other events have none."""
    reader = _SearchReader(blobs, exact=True)
    call: AgentToolCall | StepStarted
    if event.type == StepStarted.TYPE:
        call, result, paths = read_fields(StepStarted, event.body, reader), None, []
    elif event.type == AgentToolCall.TYPE:
        call = read_fields(AgentToolCall, event.body, reader)
        result, paths = call.result, [change.path for change in call.changes or ()]
    else:
        return None
    agent, tool = call.agent, call.tool
    # A request to a model repeats the prompts and results that have events of their own.
    args = None if tool == INFERENCE else call.args
    if tool == INFERENCE and isinstance(result, dict):
        # Most of a reasoning state is encrypted.
        result = {key: value for key, value in result.items() if key != "reasoning_state"}
    said = _said(tool, args, result)
    # `korg exec` has its command twice, and a snippet would show both.
    given = _member(args, "command") if agent == Actor.EXEC else args
    fields = [said] if tool == PROMPT and said else [given, result, paths]
    document = document_of(event, agent, tool, args, result)
    return document, well_formed("\n".join(filter(None, map(_text, fields))))


def document_of(event: Event, agent: object, tool: object, args: Any, result: Any) -> Document:
    said = _said(tool, args, result)
    gist = _brief(tool, args, result) if said is None else _text(said)
    return Document(
        event.seq,
        well_formed(event.session),
        well_formed(str(agent or "")),
        well_formed(str(tool or "")),
        event.timestamp and well_formed(event.timestamp),
        well_formed(gist.strip()[:GIST_CHARS]).replace("\0", " "),
    )


def _said(tool: object, args: Any, result: Any) -> Any:
    """The words of a prompt or a reply. Any other call has None."""
    if tool == PROMPT:
        return _member(args, "prompt") or _member(args, "text") or ""
    return (_member(result, "text") or "") if tool == INFERENCE else None


def _brief(tool: object, args: Any, result: Any) -> str:
    named = [f"{key}={value}" for key in _TELLING_ARGS if (value := _member(args, key))]
    if args and not named:
        named = [json.dumps(args, ensure_ascii=False)[:_PART_CHARS]]
    output = _text(_member(result, "output") or _member(result, "text"))
    return " ".join([str(tool), *named, output[:_PART_CHARS]])


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _text(value: Any) -> str:
    return "\n".join(texts_in(value))[:FIELD_CHARS]

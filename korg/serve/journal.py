"""The HTTP routes that read and append to the ledger itself, in korg 0.1's formats."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from starlette.responses import Response

from korg.board.board import PageSize
from korg.board.source import Source
from korg.history.events import Actor
from korg.history.project import open_project
from korg.history.record import Count, NoSuchCause, OutsideCall, ingest
from korg.ledger.blobs import MissingBlob
from korg.ledger.canonical import MAX_SAFE_INTEGER, Json, canonical
from korg.ledger.events import Event
from korg.ledger.ledger import Ledger
from korg.serve.endpoints import HttpError
from korg.settings import load_settings

_FOUND = "x-korg-journal-trigger-found"


class Paging(Struct):
    triggered_by: Count | None = None
    after: Count | None = None
    before: Count = MAX_SAFE_INTEGER
    limit: PageSize = 100
    # As hashed, without their texts.
    stored: bool = False


class JournalRoutes:
    def __init__(self, source: Source) -> None:
        self._source = source

    def append(self, given: OutsideCall) -> Json:
        settings = load_settings(self._source.root).snapshot
        if project := self._source.find():
            return {"seq_id": ingest(project, settings, given, Actor.API)}
        if given.triggered_by is not None:
            raise NoSuchCause(given.triggered_by)
        with open_project(self._source.root) as project:
            return {"seq_id": ingest(project, settings, given, Actor.API)}

    def page(self, given: Paging) -> Response:
        ledger, cause = self._source.ledger(), given.triggered_by
        # Those right after `after` if it is given, else the latest.
        events = list(islice(_matching(ledger, given), given.limit))
        if cause is not None and not (events or any(_matching(ledger, Paging(cause, after=0)))):
            raise HttpError(
                404,
                f"No event is triggered by {cause}.",
                "Leave triggered_by out to list every event.",
                {_FOUND: "false"},
            )
        lines = [b"// total events: %d" % self._source.tip()]
        lines += [
            canonical(event.envelope if given.stored else event.shown)
            for event in sorted(events, key=lambda each: each.seq)
        ]
        return Response(
            b"\n".join(lines) + b"\n", headers={_FOUND: "true"}, media_type="application/x-ndjson"
        )

    def blob(self, sha256: str) -> Response:
        name, project = sha256, self._source.find()
        if not re.fullmatch("[0-9a-fA-F]{64}", name):
            hint = "A blob's name is 64 hex digits."
            raise HttpError(400, "That is not a SHA-256.", hint, detail=hint, sha256=name)
        if project is None:
            raise HttpError(404, "korg has recorded nothing here.", sha256=name)
        try:
            data = project.ledger.blobs.get(name.lower())
        except MissingBlob as error:
            hint = "An event's payload_refs lists its blobs."
            raise HttpError(404, error.message, hint, sha256=name) from None
        return Response(data, media_type="application/octet-stream")


def _matching(ledger: Ledger | None, paging: Paging) -> Iterator[Event]:
    if ledger is None:
        return iter(())
    after, through, backwards = paging.after or 0, paging.before - 1, paging.after is None
    if paging.triggered_by is None:
        return ledger.find(after=after, through=through, newest_first=backwards)
    cause = ledger.last(through=paging.triggered_by)
    if cause is None:
        return iter(())
    # An effect is in its cause's session, which the index knows.
    later = ledger.find(
        after=max(after, cause.seq), through=through, newest_first=backwards, session=cause.session
    )
    return (event for event in later if event.parent == paging.triggered_by)

"""Reads a client's JSON stream as it comes, and gives its model calls and tool calls."""

import json
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import astuple, replace

from korg.agents.headless import Headless
from korg.agents.transcripts.parser import Item, Memory
from korg.agents.transcripts.records import Record
from korg.history.events import InferenceArgs, InferenceResult, SessionResult, Usage
from korg.ledger.canonical import Json
from korg.runtime.protocol import ClientCall, ClientMessage, ClientReply


class Stream:
    """The tokens of all turns add up to the client's total: the last turn carries the rest."""

    def __init__(self, headless: Headless) -> None:
        # The last message, the client's own account of its failure, and whether it got to an end.
        self.claim, self.failure, self.ended = "", "", False
        self._headless, self._parser = headless, headless.parser(None, Memory())
        self._rest = bytearray()
        self._ready: list[ClientMessage] = []
        # The latest turn, held back until it is known whether it is the last.
        self._turn: ClientReply | None = None
        self._turn_ids: set[str] = set()
        self._counted, self._total = Usage(), Usage()

    def feed(self, chunk: bytes) -> list[ClientMessage]:
        self._rest += chunk
        if b"\n" in chunk:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                # A line that is not understood costs an event. Files are known from snapshots.
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._read(json.loads(line))
        ready, self._ready = self._ready, []
        return ready

    def close(self) -> list[ClientMessage]:
        heard = self.feed(b"\n")
        self._take(self._parser.finish(final=True))
        turn = self._turn or ClientReply("", None, Usage())
        rest = Usage(*map(_rest, astuple(self._total), astuple(self._counted), astuple(turn.usage)))
        if self._turn or rest.total:
            self._ready.append(replace(turn, usage=rest))
        return heard + self._ready

    def _read(self, row: Json) -> None:
        parser = self._parser
        self._take(parser.feed(row))
        if any(isinstance(item, Record) and item.kind == "call" for item in parser.queue):
            # The budget cannot wait for a turn that stays open, as a sub-agent's last one does.
            parser.replies.clear()
            self._take(parser.finish(final=False))
        self._total = self._headless.total(row) or self._total

    def _take(self, items: Iterable[Item]) -> None:
        for item in items:
            match item:
                case Record(kind="inference"):
                    model = InferenceArgs.like(item.args).model
                    if model not in self._headless.made_up_models:
                        self._hold(item, model, InferenceResult.like(item.result).text or "")
                case Record(kind="call"):
                    self._release()
                    success = item.success and not item.unfinished
                    self._ready.append(ClientCall(item.tool, dict(item.args), item.result, success))
                case Record(kind="end"):
                    said = SessionResult.like(item.result).summary or ""
                    self.ended = True
                    self.failure = "" if item.success else said or "it gave no reason."
                    self.claim = said if said and item.success else self.claim

    def _hold(self, turn: Record, model: str | None, text: str) -> None:
        self._release()
        is_new = turn.source_id not in self._turn_ids
        self._turn_ids.add(turn.source_id)
        if is_new or text:
            usage = Usage.from_fields(turn.args, turn.result) if is_new else Usage()
            self._turn = ClientReply(text, model, usage)
            self.claim = text or self.claim

    def _release(self) -> None:
        if self._turn:
            self._ready.append(self._turn)
            self._counted, self._turn = self._counted + self._turn.usage, None


def _rest(total: int | None, counted: int | None, own: int | None) -> int | None:
    return own if total is None else max(total - (counted or 0), own or 0)

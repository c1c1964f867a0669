"""A client's JSON stream, read as it comes, as model turns and tool calls."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from korg.capture.importing.formats.claude import ClaudeStream
from korg.capture.importing.formats.codex_exec import CodexExec
from korg.capture.importing.parser import Item, Memory, Parser
from korg.capture.importing.records import Record
from korg.ledger.canonical import Json
from korg.runtime.headless.gemini import GeminiStream
from korg.runtime.protocol.messages import Did, Heard, Said

_PARSERS: dict[str, type[Parser]] = {
    "claude": ClaudeStream,
    "codex": CodexExec,
    "gemini": GeminiStream,
}
_CLAUDE_INPUT = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
# What Claude Code calls the model when it words an error as a reply.
_NO_MODEL = "<synthetic>"


class Stream:
    """The tokens of all turns add up to the client's total: the last turn carries the rest."""

    def __init__(self, program: str) -> None:
        # The last message, the client's own account of its failure, and whether it got to an end.
        self.claim, self.failure, self.ended = "", "", False
        self._parser = _PARSERS[program](None, Memory())
        self._rest = bytearray()
        self._ready: list[Heard] = []
        # The latest turn, held back until it is known whether it is the last.
        self._turn: Said | None = None
        self._turn_ids: set[str] = set()
        self._counted, self._total = 0, (0, 0)

    def feed(self, chunk: bytes) -> list[Heard]:
        self._rest += chunk
        if b"\n" in chunk:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                # A line that is not understood costs an event. Files are known from snapshots.
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._read(json.loads(line))
        ready, self._ready = self._ready, []
        return ready

    def close(self) -> list[Heard]:
        heard = self.feed(b"\n")
        self._take(self._parser.finish(final=True))
        turn = self._turn or Said("", None, 0, 0)
        read, written = max(self._total[0] - self._counted, turn.prompt_tokens), self._total[1]
        if self._turn or read or written:
            self._ready.append(replace(turn, prompt_tokens=read, completion_tokens=written))
        return heard + self._ready

    def _read(self, row: Json) -> None:
        parser = self._parser
        self._take(parser.feed(row))
        if any(isinstance(item, Record) and item.kind == "call" for item in parser.queue):
            # The budget cannot wait for a turn that stays open, as a sub-agent's last one does.
            parser.replies.clear()
            self._take(parser.finish(final=False))
        self._total = _total_in(row) or self._total

    def _take(self, items: Iterable[Item]) -> None:
        for item in items:
            match item:
                case Record(kind="inference") if item.args.get("model") != _NO_MODEL:
                    self._hold(item)
                case Record(kind="call"):
                    self._release()
                    success = item.success and not item.unfinished
                    self._ready.append(Did(item.tool, dict(item.args), item.result, success))
                case Record(kind="end"):
                    said = str(item.result.get("summary") or "")
                    self.ended = True
                    self.failure = "" if item.success else said or "it gave no reason."
                    self.claim = said if said and item.success else self.claim

    def _hold(self, turn: Record) -> None:
        self._release()
        cached = (turn.result.get(key, 0) for key in ("cached_tokens", "cache_write_tokens"))
        read = int(turn.args.get("prompt_tokens", 0) + sum(cached))
        is_new, text = turn.source_id not in self._turn_ids, turn.result.get("text", "")
        self._turn_ids.add(turn.source_id)
        if is_new or text:
            self._turn = Said(text, turn.args.get("model"), read if is_new else 0, 0)
            self.claim = text or self.claim

    def _release(self) -> None:
        if self._turn:
            self._ready.append(self._turn)
            self._counted, self._turn = self._counted + self._turn.prompt_tokens, None


def _total_in(row: Json) -> tuple[int, int] | None:
    """All tokens in and out, if `row` is one that ends a run."""
    match row:
        # Unlike Claude Code's `usage`, this includes its sub-agents.
        case {"type": "result", "modelUsage": models}:
            read = sum(int(each.get(key, 0)) for each in models.values() for key in _CLAUDE_INPUT)
            return read, sum(int(each["outputTokens"]) for each in models.values())
        case {"type": "result", "stats": usage} | {"type": "turn.completed", "usage": usage}:
            return int(usage["input_tokens"]), int(usage["output_tokens"])
    return None

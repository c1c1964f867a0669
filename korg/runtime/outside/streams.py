"""A client's JSON stream, read as it comes, as model turns and tool calls."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from korg.runtime.workers.protocol import Did, Heard, Said

Row = dict[str, Any]

_CLAUDE_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_CLAUDE_TOTAL_INPUT = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
_CODEX_RESULT = ("exit_code", "result", "error", "status", "agents_states")


class Stream:
    """The tokens of all turns add up to the client's total: the last turn carries the rest."""

    def __init__(self) -> None:
        # The last message, the client's own account of its failure, and whether it got to an end.
        self.claim, self.failure, self.ended = "", "", False
        self._model: str | None = None
        self._rest = bytearray()
        self._ready: list[Heard] = []
        self._turn: Said | None = None
        self._calls: dict[str, tuple[str, Row]] = {}
        self._counted = self._total = (0, 0)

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
        for key in list(self._calls):
            self._finish(key, {"output": "The client ended before the call did."}, False)
        turn = self._turn or Said("", self._model, 0, 0)
        read, written = (max(a - b, 0) for a, b in zip(self._total, self._counted, strict=True))
        read = max(read, turn.prompt_tokens)
        if self._turn or read or written:
            self._turn = replace(turn, prompt_tokens=read, completion_tokens=written)
            self._flush()
        return heard + self._ready

    def _read(self, row: Row) -> None:
        raise NotImplementedError

    def _say(self, text: str, prompt_tokens: int = 0) -> None:
        turn = self._turn or Said("", self._model, prompt_tokens, 0)
        self._turn = replace(turn, text=turn.text + text)

    def _flush(self) -> None:
        if turn := self._turn:
            self._ready.append(turn)
            self._counted = (self._counted[0] + turn.prompt_tokens, 0)
            self._turn, self.claim = None, self.claim if self.ended else turn.text or self.claim

    def _finish(self, key: str, result: Row, success: bool) -> None:
        tool, args = self._calls.pop(key)
        self._flush()
        self._ready.append(Did(str(tool), dict(args), result, success))


class ClaudeStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._messages: set[str] = set()

    def _read(self, row: Row) -> None:
        match row["type"]:
            case "assistant" if row["message"]["model"] != "<synthetic>":
                self._read_reply(row["message"])
            case "user":
                for block in row["message"]["content"]:
                    if block["type"] == "tool_result":
                        result = {"output": block.get("content", "")}
                        self._finish(block["tool_use_id"], result, not block.get("is_error"))
            case "result":
                self.ended, text = True, str(row.get("result") or "")
                if row["is_error"]:
                    self.failure = text or "; ".join(row.get("errors", [])) or row["subtype"]
                else:
                    self.claim, self.failure = text, ""
                # Unlike `usage`, this includes sub-agents.
                models = row["modelUsage"].values()
                read = sum(int(each.get(key, 0)) for each in models for key in _CLAUDE_TOTAL_INPUT)
                self._total = (read, sum(int(each["outputTokens"]) for each in models))

    def _read_reply(self, message: Row) -> None:
        """Each block of a message has a row of its own, which repeats the usage."""
        if message["id"] not in self._messages:
            self._messages.add(message["id"])
            self._flush()
            self._model = message["model"]
            self._say("", sum(int(message["usage"].get(key) or 0) for key in _CLAUDE_INPUT))
        for block in message["content"]:
            if block["type"] == "text":
                self._say(block["text"])
            elif block["type"] == "tool_use":
                self._calls[block["id"]] = (block["name"], block["input"])


class CodexStream(Stream):
    def _read(self, row: Row) -> None:
        match row["type"]:
            case "item.started" | "item.completed":
                self._read_item(row["item"], row["type"] == "item.completed")
            case "turn.completed":
                self.ended, self.failure = True, ""
                self._total = (
                    int(row["usage"]["input_tokens"]),
                    int(row["usage"]["output_tokens"]),
                )
            case "turn.failed":
                self.failure = str(row["error"]["message"])
            case "error":
                self.failure = str(row["message"])

    def _read_item(self, item: Row, completed: bool) -> None:
        key, kind = item.pop("id"), item.pop("type")
        if kind == "agent_message" and completed:
            self._flush()
            self._say(item["text"])
            self.claim = item["text"]
        elif kind not in ("agent_message", "reasoning", "error"):
            result = {name: item.pop(name) for name in _CODEX_RESULT if name in item}
            result["output"] = item.pop("aggregated_output", "")
            self._calls[key] = (kind, item)
            if completed:
                self._finish(key, result, result.get("status", "completed") == "completed")


class GeminiStream(Stream):
    def _read(self, row: Row) -> None:
        match row["type"]:
            case "init":
                self._model = row["model"]
            case "message" if row["role"] == "assistant":
                self._say(row["content"])
            case "tool_use":
                self._calls[row["tool_id"]] = (row["tool_name"], row["parameters"])
            case "tool_result":
                output = row.get("output") or row.get("error", {}).get("message", "")
                self._finish(row["tool_id"], {"output": output}, row["status"] == "success")
            case "result":
                self.ended, self.claim = True, self._turn.text if self._turn else self.claim
                if row["status"] != "success":
                    self.failure = str(row.get("error", {}).get("message") or row["status"])
                self._total = (
                    int(row["stats"]["input_tokens"]),
                    int(row["stats"]["output_tokens"]),
                )


# By the client's program.
STREAMS: dict[str, type[Stream]] = {
    "claude": ClaudeStream,
    "codex": CodexStream,
    "gemini": GeminiStream,
}

"""What Codex's formats share: items of the Responses API, token counts and results of calls."""

import re
from typing import Any

from korg.agents.codex import AGENT
from korg.agents.identity import fingerprint
from korg.agents.transcripts.parser import Parser
from korg.agents.transcripts.records import (
    Record,
    arguments,
    openai_usage,
    present,
    search_args,
    text_of,
)
from korg.history.events import Usage
from korg.ledger.canonical import Json

OUTPUTS = ("function_call_output", "custom_tool_call_output")

_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})$", re.MULTILINE)
_REFUSALS = ("Script failed", "Command blocked by", "apply_patch verification failed")


class Responses(Parser):
    """Reads items of OpenAI's Responses API, which rollouts and WebSocket frames both hold."""

    client = AGENT

    def current_reply(self, row: Json) -> Record:
        """A response is known by its first row: a file can end before the row with its id."""
        reply = self.replies.get(self.agent) or self.reply(self.agent, fingerprint(row))
        reply.row = reply.source_id if self.time else None
        return reply

    def model_item(self, item: Json, row: Json) -> None:
        match item["type"]:
            case "message":
                self.current_reply(row).say("text", text_of(item["content"]))
            case "reasoning":
                reply = self.current_reply(row)
                reply.say("thinking", text_of(item.get("summary")))
                reply.say("encrypted_content", item.get("encrypted_content"))
            case "function_call":
                self.current_reply(row)
                self.ask(self.agent, item["call_id"], item["name"], arguments(item["arguments"]))
            case "custom_tool_call":
                self.current_reply(row)
                self.ask(self.agent, item["call_id"], item["name"], {"input": item["input"]})
            case "web_search_call":
                self.search(item, row)
            case other:
                self.unknown(other)

    def search(self, item: Json, row: Json) -> None:
        """A web search. The API runs it inside a response, and shows no result."""
        key = item.get("id") or fingerprint(row)
        if self.count(f"search:{key}") == 1:
            call = self.ask(self.agent, key, "web_search", search_args(item))
            # It opens no reply, as a reply's stored id is that of its first row of another kind.
            call.asked_by = call.asked_by if self.agent in self.replies else None
            self.answer(key, {}, item.get("status") != "failed")

    def output(self, item: Json) -> None:
        output = text_of(item["output"])
        found = _EXIT_CODE.search(output.partition("Output:")[0])
        code = int(found[1]) if found else None
        success = not code and not output.startswith(_REFUSALS)
        self.answer(item["call_id"], present(output=output, exit_code=code), success)

    def completed(self, row: Json, response_id: str | None, model: Any, usage: Json) -> Record:
        reply = self.current_reply(row)
        del self.replies[self.agent]
        reply.say("response_id", response_id)
        reply.used(model, codex_usage(usage))
        return reply


def codex_usage(usage: Json) -> Usage:
    """Reads token counts, either as the API gives them or under Codex's own names."""
    cached, thinking = usage.get("cached_input_tokens"), usage.get("reasoning_output_tokens")
    named = {"cached_tokens": cached, "reasoning_tokens": thinking}
    named["cache_write_tokens"] = usage.get("cache_write_input_tokens")
    return openai_usage(named | usage)


def mcp_call(item: Json) -> tuple[str, Json, Json]:
    """The tool's name, its arguments and its result."""
    output = text_of((item.get("result") or {}).get("content"))
    result = present(output=output, error=item.get("error"))
    return f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {}, result


def command_result(item: Json) -> Json:
    return present(output=item.get("aggregated_output"), exit_code=item.get("exit_code"))

"""Items of OpenAI's Responses API, which Codex's rollouts and its WebSocket frames both hold."""

import re
from typing import Any

from korg.agents.codex import AGENT
from korg.agents.identity import fingerprint
from korg.agents.transcripts.parser import Parser
from korg.agents.transcripts.records import Record, arguments, openai_usage, present, text_of
from korg.history.events import Usage
from korg.ledger.canonical import Json

OUTPUTS = ("function_call_output", "custom_tool_call_output")

_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})$", re.MULTILINE)
_REFUSALS = ("Script failed", "Command blocked by", "apply_patch verification failed")


class Responses(Parser):
    @property
    def agent(self) -> str:
        return AGENT.agent_name(self.memory.sub_agent)

    def current_reply(self, row: Json) -> Record:
        """A response is known by its first row: a file can end before the row with its id."""
        return self.replies.get(self.agent) or self.reply(self.agent, fingerprint(row))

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
            case other:
                self.unknown(other)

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
    return openai_usage({"cached_tokens": cached, "reasoning_tokens": thinking} | usage)

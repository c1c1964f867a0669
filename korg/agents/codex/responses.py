"""Items of OpenAI's Responses API, which Codex's rollouts and its WebSocket frames both hold."""

import re
from typing import Any

from korg.agents.codex import AGENT
from korg.agents.identity import fingerprint, prompt_key, session_name
from korg.agents.transcripts.parser import Parser
from korg.agents.transcripts.records import Record, arguments, openai_usage, present, text_of
from korg.history.events import Usage
from korg.ledger.canonical import Json

OUTPUTS = ("function_call_output", "custom_tool_call_output")

_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})$", re.MULTILINE)
_REFUSALS = ("Script failed", "Command blocked by", "apply_patch verification failed")
# Frames whose content comes again, whole, in a later one.
_STAGES = (".added", ".created", ".delta", ".done", ".in_progress")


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


class CodexFrames(Responses):
    """A capture of Codex's WebSocket: `{direction, frame}`, where `out` is from the client."""

    name = "codex-frames"
    grows = False

    @staticmethod
    def recognises(row: Json) -> bool:
        return "direction" in row and "frame" in row

    def read(self, row: Json) -> None:
        frame = row["frame"]
        self.memory.session = self.memory.session or session_name("codex-ws", fingerprint(frame))
        # Frames have no time, so only its request tells a reply from an equal one.
        row = row | {"request": self.counts["request"]}
        match frame["type"]:
            case "response.create":
                self._request(frame.get("input") or [])
            case "response.output_item.done":
                self.model_item(frame["item"], row)
            case "response.completed" | "response.failed" | "response.incomplete" as ending:
                response = frame["response"]
                usage = response.get("usage") or {}
                reply = self.completed(row, response.get("id"), response.get("model"), usage)
                reply.success = ending == "response.completed"
            case other if not other.endswith(_STAGES):
                self.unknown(other)

    def _request(self, items: list[Json]) -> None:
        self.count("request")
        self.replies.clear()
        for item in items:
            if item.get("type") in OUTPUTS:
                self.output(item)
        # Messages before the last are the client's context, or history that is sent again.
        if items and items[-1].get("role") == "user":
            text = text_of(items[-1]["content"])
            self.prompt(self.agent, self.number(prompt_key(text)), text)


def codex_usage(usage: Json) -> Usage:
    """Reads token counts, either as the API gives them or under Codex's own names."""
    cached, thinking = usage.get("cached_input_tokens"), usage.get("reasoning_output_tokens")
    return openai_usage({"cached_tokens": cached, "reasoning_tokens": thinking} | usage)


def mcp_call(item: Json) -> tuple[str, Json, Json]:
    """The tool's name, its arguments and its result."""
    output = text_of((item.get("result") or {}).get("content"))
    result = present(output=output, error=item.get("error"))
    return f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {}, result

"""Copilot CLI's session logs. One file has the events of a session and of its sub-agents."""

from contextlib import suppress
from pathlib import Path

from korg.agents.copilot import AGENT
from korg.agents.copilot.hooks import tool_result
from korg.agents.hooks import decoded
from korg.agents.identity import call_key, prompt_key, session_name
from korg.agents.transcripts.files import Unreadable, is_in_project, rows_of
from korg.agents.transcripts.parser import Parser, Transcripts
from korg.agents.transcripts.records import Record, integers
from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_object

_VERSION = 1
# The families of events that the client's schema lists. Those not read below add nothing.
_FAMILIES = {
    *("abort", "agent", "assistant", "auto_mode_switch", "capabilities", "command", "commands"),
    *("elicitation", "exit_plan_mode", "external_tool", "hook", "human_response", "mcp", "mcp_app"),
    *("model", "pending_messages", "permission", "sampling", "sandbox", "session", "skill"),
    *("session_limits_exhausted", "subagent", "system", "tool", "tool_search", "ui", "user"),
    *("user_input", "workflow"),
}


class CopilotEvents(Parser):
    name = "copilot-events"
    resumes = has_header = True

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "session.start" and "sessionId" in as_object(row.get("data"))

    def header(self, row: Json) -> None:
        data = row["data"]
        if data.get("version", _VERSION) != _VERSION:
            raise Unreadable(f"korg does not know version {data['version']} of its format")
        self.memory.session = session_name(AGENT.name, data["sessionId"])

    def read(self, row: Json) -> None:
        data, sub_agent = row["data"], row.get("agentId")
        agent = AGENT.agent_name(sub_agent)
        match row["type"]:
            case "user.message":
                self.replies.pop(agent, None)
                self.mark()
                text = data["content"]
                source_id = self.number(prompt_key(text))
                if sub_agent or text.startswith(AGENT.own_prompts):
                    self.prompt(agent, source_id, text, by=agent)
                else:
                    self.prompt(agent, source_id, text)
            case "session.usage_record":
                usage = data["usage"]
                reply = self.reply(agent, self._reply_id(agent, row))
                reply.used(usage.get("model"), _usage(usage))
            case "assistant.message":
                reply = self.reply(agent, self._reply_id(agent, row))
                reply.say("text", data.get("content"))
                reply.say("thinking", data.get("reasoningText"))
                reply.used(data.get("model"), Usage())
            case "tool.execution_start":
                self.replies.pop(agent, None)
                tool, args = data["toolName"], decoded(data.get("arguments"))
                call = self.ask(agent, data["toolCallId"], tool, args)
                call.source_id = self.number(call_key(tool, args, sub_agent))
            case "tool.execution_complete" if data["toolCallId"] in self.calls:
                call = self.calls[data["toolCallId"]]
                result = tool_result(call.tool, as_object(data.get("result")).get("content"))
                if error := as_object(data.get("error")):
                    result = {"error": error.get("message")}
                success = data["success"] is True and not result.get("exit_code")
                self.answer(data["toolCallId"], result, success)
            case "assistant.turn_end" | "abort":
                self.replies.pop(agent, None)
            case kind if kind.partition(".")[0] not in _FAMILIES:
                self.unknown(kind)

    def is_whole(self, reply: Record) -> bool:
        return "completion_tokens" in reply.result and "text" in reply.result

    def _reply_id(self, agent: str, row: Json) -> str:
        """A model call's tokens come first and then its message, which belongs to the same reply.

        The provider's id for the call is not used, as local servers repeat theirs.
        """
        reply = self.replies.get(agent)
        if reply and row["type"] == "assistant.message":
            return reply.source_id.partition(":")[2]
        return str(row["id"])


class CopilotTranscripts(Transcripts):
    parser = CopilotEvents
    described = "Copilot CLI's session logs"
    side_files = ("workspace.yaml",)

    def find(self, root: Path) -> list[Path]:
        logs = sorted(AGENT.sessions.glob("*/events.jsonl"))
        return [path for path in logs if is_in_project(_first_folder(path), root)]


def _first_folder(path: Path) -> str | None:
    with suppress(Unreadable, StopIteration, KeyError, TypeError):
        return str(next(rows_of(path))["data"]["context"]["cwd"])
    return None


def _usage(counts: Json) -> Usage:
    names = ("inputTokens", "cacheReadTokens", "outputTokens", "cacheWriteTokens")
    read, cached, said, written, thought = integers(counts, *names, "reasoningTokens")
    return Usage(read, cached, said, cache_write=written or None, thinking=thought or None)

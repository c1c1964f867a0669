"""What Gemini CLI prints with `--output-format stream-json`. Sub-agents' calls are not in it."""

from korg.capture.identity import agent_name
from korg.capture.importing.parser import Parser
from korg.ledger.canonical import Json

_AGENT = agent_name("gemini")


class GeminiStream(Parser):
    name = "gemini-stream"

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "init"

    def read(self, row: Json) -> None:
        match row["type"]:
            case "init":
                self.memory.model = row["model"]
            case "message" if row["role"] == "assistant":
                self._say(row["content"])
            case "tool_use":
                self._say("")
                self.ask(_AGENT, row["tool_id"], row["tool_name"], row["parameters"])
            case "tool_result":
                self.replies.clear()
                output = row.get("output") or row.get("error", {}).get("message", "")
                self.answer(row["tool_id"], {"output": output}, row["status"] == "success")
            case "result":
                result = {"summary": row.get("error", {}).get("message")}
                self.end(_AGENT, "result", result, row["status"] == "success")

    def _say(self, piece: str) -> None:
        reply = self.replies.get(_AGENT) or self.reply(_AGENT, self.number("reply"))
        reply.used(self.memory.model, None, text=reply.result.get("text", "") + piece)

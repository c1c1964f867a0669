"""What `codex exec --json` prints."""

from korg.agents.codex import AGENT
from korg.agents.codex.responses import command_result, mcp_call
from korg.agents.identity import call_id, fingerprint, session_name
from korg.agents.transcripts.parser import Parser
from korg.agents.transcripts.records import present, search_args
from korg.ledger.canonical import Json

_AGENT = AGENT.agent_name()
_WORDS = {"agent_message": "text", "reasoning": "thinking"}
_CALLS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search")


class CodexExec(Parser):
    """The stream has no times, no prompts, and no ids that last."""

    name = "codex-exec"
    partial = True
    _thread = ""
    # Stands for all rows since the run began, as the items of every run are numbered from 0.
    _so_far = ""

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "thread.started"

    def fuller_session(self) -> str | None:
        return session_name(AGENT.name, self._thread)

    def read(self, row: Json) -> None:
        if self.recognises(row):
            self._thread, self._so_far = row["thread_id"], ""
            self.memory.session = session_name("codex-exec", self._thread)
        self._so_far = fingerprint([self._so_far, row])
        match row.get("type"):
            case _ if not self._thread:
                self.unknown("before thread.started")
            case "item.started" | "item.completed":
                self._item(row["item"], ended=row["type"] == "item.completed")
            case "turn.completed":
                self.end(_AGENT, self._so_far, present(usage=row.get("usage")), True)
            case "turn.failed":
                self.end(_AGENT, self._so_far, {"summary": row["error"]["message"]}, False)
            case other if other not in ("thread.started", "turn.started", "item.updated", "error"):
                self.unknown(other)

    def _item(self, item: Json, ended: bool) -> None:
        if item["type"] in _CALLS:
            # A model turn asked for the first call, even if it said nothing.
            if not self.latest:
                self.reply(_AGENT, self._so_far)
            self.replies.clear()
            tool, args, result = _exec_call(item)
            if item["id"] not in self.calls:
                self.ask(_AGENT, item["id"], tool, args).source_id = call_id(self._so_far)
            if ended:
                self.answer(item["id"], result, item.get("status", "completed") == "completed")
        elif ended and item["type"] in _WORDS:
            reply = self.replies.get(_AGENT) or self.reply(_AGENT, self._so_far)
            reply.say(_WORDS[item["type"]], item["text"])
        elif ended:
            self.unknown(f"item {item['type']}")


def _exec_call(item: Json) -> tuple[str, Json, Json]:
    match item["type"]:
        case "command_execution":
            return "Bash", {"command": item["command"]}, command_result(item)
        case "file_change":
            return "apply_patch", {"changes": item["changes"]}, {}
        case "mcp_tool_call":
            return mcp_call(item)
        case "web_search":
            return "web_search", search_args(item), {}
    args = present(prompt=item.get("prompt"), threads=item.get("receiver_thread_ids"))
    return item["tool"], args, present(agents=item.get("agents_states"))

"""Codex's rollouts, and where it keeps them."""

import glob
import re
import shlex
from pathlib import Path

from korg.agents.codex import AGENT
from korg.agents.codex.exec_stream import CodexExec
from korg.agents.codex.frames import CodexFrames
from korg.agents.codex.responses import OUTPUTS, Responses, command_result, mcp_call
from korg.agents.identity import opening_id, prompt_key, session_name
from korg.agents.transcripts.files import first_text, is_in_project
from korg.agents.transcripts.parser import Memory, Transcripts
from korg.agents.transcripts.records import text_of
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_integer

_DAY = re.compile(r"/\d{4}/\d\d/\d\d$")
# Such ids begin with their time, so they sort by it.
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")
_BOOKKEEPING = (
    *("additional_tools", "agent_reasoning", "compacted", "inter_agent_communication_metadata"),
    *("thread_settings_applied", "turn_aborted", "world_state"),
    *("context_compacted", "web_search_begin", "web_search_end"),
)
# Items that repeat a `response_item`.
_REPEATS = ("AgentMessage", "CollabAgentToolCall", "ContextCompaction", "Reasoning")


class CodexRollout(Responses):
    """A rollout, the file of one thread. Most things appear in two rows, and one is read."""

    name = "codex-rollout"
    resumes = True
    # A forked sub-agent's rows before this one are its parent's.
    _first_own = 0
    # The id of a fork whose own first turn has not come yet, and whether this turn is its parent's.
    _fork: str | None = None
    _is_replay = False
    # Whether the row before was the item of a web search.
    _searched = False

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "session_meta" and "payload" in row

    def read(self, row: Json) -> None:
        if row.get("ordinal", self._first_own) < self._first_own:
            return
        payload = row.get("payload", {})
        if self._fork and self._replays(self._fork, row.get("type"), payload):
            return
        match row.get("type"):
            case "session_meta":
                if not self.memory.session:
                    self._begin(payload)
            case _ if not self.memory.session:
                self.unknown("before session_meta")
            case "turn_context":
                self.memory.model = payload.get("model")
            case "token_usage_record":
                self.completed(row, payload["response_id"], payload.get("model"), payload["usage"])
                self.memory.itemised = True
            case "response_item":
                self._response_item(payload, row)
            case "event_msg":
                self._event(payload, row)
            case other if other not in _BOOKKEEPING:
                self.unknown(other)

    def companions(self) -> list[tuple[Path, Memory]]:
        if self.path is None:
            return []
        day = self.path.parent
        # A sub-agent can begin on a later day: the folders are YYYY/MM/DD.
        top, days = (day.parent.parent.parent, "*/*/*/") if _DAY.search(str(day)) else (day, "")
        return [
            (path, Memory(spawned_by=call))
            for thread, call in self.memory.children.items()
            if "/" not in thread
            for path in sorted(top.glob(f"{days}rollout-*-{glob.escape(thread)}.jsonl*"))
        ]

    def _begin(self, meta: Json) -> None:
        parent = meta.get("parent_thread_id")
        root = meta.get("session_id") or parent or meta["id"]
        self.memory.session = session_name(AGENT.name, root)
        self.memory.sub_agent = meta["id"] if parent else None
        self._first_own = meta.get("subagent_history_start_ordinal") or 0
        if meta.get("forked_from_id") and not self._first_own and _UUID_7.fullmatch(meta["id"]):
            self._fork = meta["id"]

    def _replays(self, fork: str, kind: str | None, payload: Json) -> bool:
        """Whether the row's turn is older than the fork. Some forks copy those, with new times."""
        begins_turn = kind == "turn_context" or payload.get("type") == "task_started"
        if begins_turn and _UUID_7.fullmatch(turn := str(payload.get("turn_id"))):
            self._is_replay = turn[:13] < fork[:13]
            self._fork = fork if self._is_replay else None
        return self._is_replay

    def _response_item(self, item: Json, row: Json) -> None:
        searched, self._searched = self._searched, False
        if item["type"] == "web_search_call" and searched and not item.get("id"):
            return
        if item["type"] in OUTPUTS:
            call = self.calls.get(item["call_id"])
            # A script's own calls are items. It is recorded only if it failed.
            if call and call.tool == "exec" and "Script failed" not in text_of(item["output"])[:20]:
                del self.calls[item["call_id"]]
            elif call and call.tool == "exec":
                call.denial = text_of(item["output"]).partition("PreToolUse hook: korg: ")[2]
            self.output(item)
        elif item["type"] == "agent_message":
            if self.memory.sub_agent and not self.counts[opening_id(self.memory.sub_agent)]:
                parts = (p.get("text") or p.get("encrypted_content") for p in item["content"])
                self._prompt(text_of(list(filter(None, parts))))
        elif item.get("role", "assistant") == "assistant" and item["type"] not in _BOOKKEEPING:
            self.model_item(item, row)

    def _event(self, event: Json, row: Json) -> None:
        match event["type"]:
            case "task_started":
                self.replies.clear()
                self.memory.turn = event.get("turn_id")
            case "item_completed":
                self._item(event["item"], row)
            case "user_message":
                self._prompt(event["message"])
            case "token_count" if event.get("info"):
                self._tokens(event["info"], row)
            case "task_complete":
                if error := event.get("error"):
                    reply = self.completed(row, None, self.memory.model, {})
                    reply.success, reply.result["error"] = False, error.get("message")
                self.replies.clear()
            case other if other not in (*_BOOKKEEPING, "token_count", "agent_message"):
                self.unknown(f"event_msg {other}")

    def _tokens(self, info: Json, row: Json) -> None:
        """Where a rollout has no `token_usage_record`, this ends the response."""
        before, spent = self.memory.spent, (info.get("total_token_usage") or {}).get("total_tokens")
        # Codex sends the same counts again with news of its rate limits.
        if spent and spent == before:
            return
        # A response such as a compaction's has no other row.
        if self.replies or (before and spent and spent > before and not self.memory.itemised):
            self.completed(row, None, self.memory.model, info["last_token_usage"])
        self.memory.spent = as_integer(spent)

    def _item(self, item: Json, row: Json) -> None:
        match item["type"]:
            case "UserMessage":
                self._prompt(text_of(item["content"]))
            case "WebSearch":
                self.search(item, row)
                self._searched = True
            case "CommandExecution" if item.get("source") == "user_shell":
                pass
            case "CommandExecution":
                args = {"command": _command(item["command"])}
                self._call(item, "Bash", args, command_result(item))
            case "FileChange":
                output = (item.get("stdout") or "") + (item.get("stderr") or "")
                self._call(item, "apply_patch", {"changes": item["changes"]}, {"output": output})
            case "McpToolCall":
                self._call(item, *mcp_call(item))
            case "SubAgentActivity":
                if item["kind"] == "started":
                    self.memory.children[str(item["agent_thread_id"])] = str(item["id"])
            case other if other not in _REPEATS:
                self.unknown(f"item {other}")

    def _call(self, item: Json, tool: str, args: Json, result: Json) -> None:
        """Adds a call with the name and id that hooks see, in place of the model's of that id."""
        asked = self.calls.get(item["id"])
        call = self.ask(self.agent, item["id"], tool, args)
        call.asked_by = asked.asked_by if asked else call.asked_by
        self.answer(item["id"], result, item["status"] == "completed")
        if took := item.get("duration"):
            call.duration_ms = took["secs"] * 1000 + took["nanos"] // 1_000_000

    def _prompt(self, text: str) -> None:
        sub_agent = self.memory.sub_agent
        self.mark()
        if sub_agent and self.count(opening_id(sub_agent)) == 1:
            self.opening(self.agent, sub_agent, text, self.memory.spawned_by)
            return
        key = prompt_key(text, self.memory.turn)
        prompt = self.prompt(self.agent, self.number(key), text)
        prompt.mid_turn = bool(self.memory.turn) and self.counts[key] > 1
        if sub_agent:
            prompt.agent = self.agent


def _command(argv: list[str]) -> str:
    return argv[2] if len(argv) == 3 and argv[1] in ("-c", "-lc") else shlex.join(argv)


class CodexTranscripts(Transcripts):
    parser, other_parsers = CodexRollout, (CodexExec, CodexFrames)
    described = "Codex's rollouts, `codex exec --json` and WebSocket frames"

    def find(self, root: Path) -> list[Path]:
        paths = self.agent.folder.glob("*sessions/**/rollout-*.jsonl*")
        own = (path for path in paths if is_in_project(first_text(path, "cwd", "payload"), root))
        return sorted(own, key=lambda path: path.name)

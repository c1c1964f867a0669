"""Qwen Code's chats: a row for each message, and a file for each sub-agent."""

import os
from pathlib import Path

from korg.agents.hooks import ToolUse
from korg.agents.identity import opening_id, prompt_key, session_name
from korg.agents.qwen import AGENT
from korg.agents.qwen.hooks import MID_TURN, QwenHooks, typed_words
from korg.agents.transcripts.files import first_text, is_in_project, sub_agent_notes
from korg.agents.transcripts.parser import Memory, Parser, Transcripts
from korg.agents.transcripts.records import Record, integers
from korg.history.events import Actor, Usage
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_object

_MAIN = AGENT.agent_name()
_HOOKS = QwenHooks(AGENT)
_TYPED = (None, "mid_turn_user_message", "realtime_message")


class QwenChat(Parser):
    name = "qwen-chat"
    resumes = True
    # Its rows have the same outer members as those of other clients.
    precedence = 1

    @staticmethod
    def recognises(row: Json) -> bool:
        is_own = "systemPayload" in row or "parts" in as_object(row.get("message"))
        return is_own and "sessionId" in row and "uuid" in row

    def read(self, row: Json) -> None:
        self.memory.session = session_name(AGENT.name, row["sessionId"])
        match row["type"]:
            case "user":
                self._user(row, row.get("agentId"))
            case "assistant":
                self._assistant(row, AGENT.agent_name(row.get("agentId")))
            case "tool_result":
                self._results(row)
            case "system":
                pass
            case other:
                self.unknown(other)

    def is_whole(self, reply: Record) -> bool:
        return True

    def companions(self) -> list[tuple[Path, Memory]]:
        if self.path is None:
            return []
        files = (self.path.parent.parent / "subagents" / self.path.stem).glob("agent-*.jsonl")
        # One that another began comes after it.
        in_order = sorted(files, key=lambda path: (str(sub_agent_notes(path).get("depth")), path))
        return [(path, Memory()) for path in in_order]

    def _user(self, row: Json, sub_agent: str | None) -> None:
        text = typed_words("".join(part.get("text", "") for part in row["message"]["parts"]))
        agent, kind = AGENT.agent_name(sub_agent), row.get("subtype")
        self.replies.clear()
        self.mark()
        if sub_agent and self.count(opening_id(sub_agent)) == 1:
            self.opening(agent, sub_agent, text, sub_agent_notes(self.path).get("toolUseId"))
        elif sub_agent:
            self.prompt(agent, prompt_key(text, row["uuid"]), text, by=agent)
        elif text.strip():
            text = text.removeprefix(MID_TURN)
            by = Actor.USER.value if kind in _TYPED else _MAIN
            prompt = self.prompt(_MAIN, self.number(prompt_key(text)), text, by)
            # No hook reports a row that has a subtype.
            prompt.row, prompt.mid_turn = row["uuid"], kind is not None

    def _assistant(self, row: Json, agent: str) -> None:
        parts = row["message"]["parts"]
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        # Each call of a sub-agent has a row of its own, after the row of its reply.
        if agent == _MAIN or "usageMetadata" in row or len(calls) < len(parts):
            reply = self.reply(agent, row["uuid"])
            reply.row = row["uuid"]
            reply.used(row.get("model") or self._model(), _usage(row.get("usageMetadata") or {}))
            for part in parts:
                reply.say("thinking" if part.get("thought") else "text", part.get("text"))
        for call in calls:
            self.ask(agent, call["id"], call["name"], call.get("args", {}))

    def _results(self, row: Json) -> None:
        for part in row["message"]["parts"]:
            if result := part.get("functionResponse"):
                use = ToolUse(result["name"])
                self.answer(result["id"], *_HOOKS.outcome_of(use, result["response"]))

    def _model(self) -> str | None:
        """The model of a sub-agent, whose rows do not name it."""
        meta = sub_agent_notes(self.path)
        return meta.get("model") or as_object(meta.get("persistedCliFlags")).get("model")


class QwenTranscripts(Transcripts):
    parser = QwenChat
    described = "Qwen Code's chats"
    side_files = (".meta.json", ".runtime.json")

    def find(self, root: Path) -> list[Path]:
        folder = Path(os.environ.get("QWEN_RUNTIME_DIR") or self.agent.folder).expanduser()
        paths = sorted(folder.glob("projects/*/chats/*.jsonl"))
        return [path for path in paths if is_in_project(first_text(path, "cwd"), root)]


def _usage(counts: Json) -> Usage:
    names = ("prompt", "cachedContent", "candidates", "thoughts", "total")
    read, cached, said, thought, total = integers(counts, *(f"{name}TokenCount" for name in names))
    # Some providers count thinking as a part of what was said, and others apart from it.
    if said is not None and thought and total == (read or 0) + said + thought:
        said += thought
    return Usage(read, cached, said, thinking=thought or None)

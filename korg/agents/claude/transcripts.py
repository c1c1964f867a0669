"""Claude Code's transcripts, and its `--output-format stream-json`. Both use the same ids."""

import json
from pathlib import Path

from korg.agents.claude import AGENT, OWN_PROMPT
from korg.agents.identity import fingerprint, opening_id, prompt_key, session_name
from korg.agents.transcripts.files import first_text, is_in_project
from korg.agents.transcripts.parser import Memory, Parser, Transcripts
from korg.agents.transcripts.records import Record, anthropic_usage, moment, present, text_of
from korg.history.events import Actor
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_list

_MAIN = AGENT.agent_name()
_MESSAGES = ("user", "assistant")
_BOOKKEEPING = (
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch"),
    *("attachment", "call-started", "cost-state", "file-history-delta", "file-history-snapshot"),
    *("last-prompt", "mode", "progress", "queue-operation", "rate_limit_event", "stream_event"),
    *("summary", "system", "tools-used"),
)
# Rows and texts that stand in the user's place, and that no user wrote.
_MADE_UP = ("isMeta", "isCompactSummary", "isSynthetic")
_NOTES = ("<local-command-", "[Request interrupted by user")


class ClaudeTranscript(Parser):
    name = "claude-transcript"
    resumes = True
    _reply_ended = False

    @staticmethod
    def recognises(row: Json) -> bool:
        is_message = row.get("type") in _MESSAGES and isinstance(row.get("message"), dict)
        return is_message or ("sessionId" in row and row.get("type") in _BOOKKEEPING)

    def read(self, row: Json) -> None:
        if session := row.get("sessionId") or row.get("session_id"):
            self.memory.session = session_name(AGENT.name, session)
        if row.get("type") in _MESSAGES:
            self.memory.session = self.memory.session or session_name(AGENT.name, fingerprint(row))
            (self._user if row["type"] == "user" else self._assistant)(row, _sub_agent(row))
        elif row.get("type") not in _BOOKKEEPING:
            self.unknown(row.get("type"))

    def is_whole(self, reply: Record) -> bool:
        return self._reply_ended

    def companions(self) -> list[tuple[Path, Memory]]:
        if self.path is None or self.partial:
            return []
        files = (self.path.parent / self.path.stem / "subagents").rglob("agent-*.jsonl")
        # One that another began comes after it.
        in_order = sorted(files, key=lambda path: (str(_meta(path).get("spawnDepth")), path))
        return [(path, Memory()) for path in in_order]

    def _assistant(self, row: Json, sub_agent: str | None) -> None:
        message, agent = row["message"], AGENT.agent_name(sub_agent)
        content = message["content"]
        reply = self.reply(agent, message.get("id") or fingerprint(row))
        if row.get("isApiErrorMessage") or row.get("is_api_error_message"):
            reply.success, reply.result = False, {"error": text_of(content)}
            self.replies.pop(agent)
            return
        usage = message.get("usage") or {}
        if self.partial:
            # A stream gives the count at the message's first token.
            usage = usage | {"output_tokens": None}
        reply.used(message.get("model"), anthropic_usage(usage))
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        for block in blocks:
            if block["type"] == "tool_use":
                self.ask(agent, block["id"], block["name"], block.get("input", {}))
            reply.say("text", block.get("text"))
            reply.say("thinking", block.get("thinking"))
            reply.say("signature", block.get("signature"))
        # A message has a row for each block, and its words come before its calls.
        last = "tool_use" if message.get("stop_reason") == "tool_use" else "text"
        self._reply_ended = bool(message.get("stop_reason")) and any(
            block["type"] == last for block in blocks
        )

    def _user(self, row: Json, sub_agent: str | None) -> None:
        content = row["message"]["content"]
        blocks = as_list(content)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            output = {"output": text_of(block.get("content"))}
            self._reply_ended = True
            self.answer(block["tool_use_id"], output, not block.get("is_error"))
        if results or any(map(row.get, _MADE_UP)) or (text := text_of(content)).startswith(_NOTES):
            return
        if sub_agent:
            self._instruct(row, sub_agent, text)
            return
        self.replies.clear()
        self.mark()
        by = _MAIN if text.startswith(OWN_PROMPT) else Actor.USER.value
        self.prompt(_MAIN, self.number(prompt_key(text, row.get("promptId"))), text, by)

    def _instruct(self, row: Json, sub_agent: str, text: str) -> None:
        agent = AGENT.agent_name(sub_agent)
        self.replies.pop(agent, None)
        if self.count(opening_id(sub_agent)) == 1:
            self.opening(agent, sub_agent, text, _meta(self.path).get("toolUseId"))
        else:
            self.prompt(agent, prompt_key(text, row.get("uuid")), text, by=agent)


class ClaudeStream(ClaudeTranscript):
    name = "claude-stream"
    partial = True

    @staticmethod
    def recognises(row: Json) -> bool:
        return "session_id" in row and row.get("type") in (*_MESSAGES, "system", "result")

    def read(self, row: Json) -> None:
        self.time = self.time or moment(row.get("written_at"))
        if row.get("type") == "result":
            self._result(row)
            return
        super().read(row)
        if row.get("subtype") == "task_started" and row.get("task_type") == "local_agent":
            agent = AGENT.agent_name(row["task_id"])
            self.opening(agent, row["task_id"], row["prompt"], row["tool_use_id"])

    def _instruct(self, row: Json, sub_agent: str, text: str) -> None:
        agent = AGENT.agent_name(sub_agent)
        self.opening(agent, sub_agent, text, row.get("parent_tool_use_id"))

    def _result(self, row: Json) -> None:
        if "session_id" in row:
            self.memory.session = session_name(AGENT.name, row["session_id"])
        kept = ("subtype", "num_turns", "total_cost_usd", "usage", "permission_denials")
        result = present(summary=row.get("result"), **{name: row.get(name) for name in kept})
        self.end(_MAIN, row.get("uuid") or fingerprint(row), result, not row.get("is_error"))


class ClaudeTranscripts(Transcripts):
    parser, other_parsers = ClaudeTranscript, (ClaudeStream,)
    described = "Claude Code's transcripts and `claude -p` stream-json"
    side_files = (".meta.json", ".jsonl.record")

    def find(self, root: Path) -> list[Path]:
        paths = sorted(self.agent.folder.glob("projects/*/*.jsonl"))
        return [path for path in paths if is_in_project(first_text(path, "cwd"), root)]


def _sub_agent(row: Json) -> str | None:
    named = row.get("agentId") or row.get("agent_id") or row.get("parent_tool_use_id")
    return named or ("sidechain" if row.get("isSidechain") else None)


def _meta(path: Path | None) -> Json:
    """What Claude Code notes beside a sub-agent's transcript."""
    try:
        return dict(json.loads(path.with_suffix(".meta.json").read_bytes())) if path else {}
    except (OSError, ValueError, TypeError):
        return {}

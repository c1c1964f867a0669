"""Claude Code's transcripts, and its `--output-format stream-json`. Both use the same ids."""

from datetime import datetime
from pathlib import Path

from korg.agents.claude import AGENT, slash_command
from korg.agents.identity import fingerprint, opening_id, prompt_key, session_name
from korg.agents.transcripts.files import first_text, is_in_project, sub_agent_notes
from korg.agents.transcripts.parser import Memory, Parser, Transcripts
from korg.agents.transcripts.records import (
    Record,
    anthropic_usage,
    moment,
    present,
    text_of,
    users_words,
)
from korg.history.events import Actor
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_list, as_object

_MAIN = AGENT.agent_name()
_MESSAGES = ("user", "assistant")
_BOOKKEEPING = (
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch"),
    *("attachment", "call-started", "cost-state", "file-history-delta", "file-history-snapshot"),
    *("last-prompt", "mode", "progress", "queue-operation", "rate_limit_event", "stream_event"),
    *("summary", "system", "tools-used"),
)
# Rows that stand in the user's place, and that no user wrote.
_MADE_UP = ("isMeta", "isCompactSummary", "isSynthetic")


class ClaudeTranscript(Parser):
    name = "claude-transcript"
    resumes = True
    _reply_ended = _has_stop_reason = False
    # The row of a slash command. It is a prompt only if the model answers it.
    _command: Json | None = None
    # The time of the latest message, and of the latest compaction.
    _last_time: datetime | None = None
    _compacted: datetime | None = None

    @staticmethod
    def recognises(row: Json) -> bool:
        is_message = row.get("type") in _MESSAGES and isinstance(row.get("message"), dict)
        return is_message or ("sessionId" in row and row.get("type") in _BOOKKEEPING)

    def read(self, row: Json) -> None:
        if session := row.get("sessionId") or row.get("session_id"):
            self.memory.session = session_name(AGENT.name, session)
        if row.get("type") in _MESSAGES:
            self.name_session_after(AGENT.name, row)
            (self._user if row["type"] == "user" else self._assistant)(row, _sub_agent(row))
            self._last_time = self.time
        elif as_object(row.get("attachment")).get("type") == "queued_command":
            self._queued(row, row["attachment"])
        elif row.get("type") not in _BOOKKEEPING:
            self.unknown(row.get("type"))

    def is_whole(self, reply: Record) -> bool:
        return self._reply_ended

    def companions(self) -> list[tuple[Path, Memory]]:
        if self.path is None or self.partial:
            return []
        files = (self.path.parent / self.path.stem / "subagents").rglob("agent-*.jsonl")
        # One that another began comes after it.
        in_order = sorted(
            files, key=lambda path: (str(sub_agent_notes(path).get("spawnDepth")), path)
        )
        return [(path, Memory()) for path in in_order]

    def _assistant(self, row: Json, sub_agent: str | None) -> None:
        message, agent = row["message"], AGENT.agent_name(sub_agent)
        content = message["content"]
        if self._is_kept_copy(message):
            return
        if self._command and not sub_agent:
            command, self._command = self._command, None
            if message.get("model") != "<synthetic>":
                self._prompt(command, text_of(command["message"]["content"]))
        reply = self.reply(agent, message.get("id") or fingerprint(row))
        reply.row = row.get("uuid")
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
        self._has_stop_reason = bool(message.get("stop_reason"))
        self._reply_ended = self._has_stop_reason and any(block["type"] == last for block in blocks)

    def _is_kept_copy(self, message: Json) -> bool:
        """A fork repeats the replies that a compaction kept, with their tokens set to 0."""
        is_older = self._compacted and self.time and self.time <= self._compacted
        return bool(is_older) and anthropic_usage(message.get("usage") or {}).total == 0

    def _user(self, row: Json, sub_agent: str | None) -> None:
        content = row["message"]["content"]
        blocks = as_list(content)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            output = {"output": text_of(block.get("content"))}
            # A call can end while its reply still streams, and only the last row has all tokens.
            self._reply_ended = self._has_stop_reason or self.partial
            self.answer(block["tool_use_id"], output, not block.get("is_error"))
        if row.get("isCompactSummary"):
            self._compacted = self.time
            self.replies.pop(AGENT.agent_name(sub_agent), None)
        if results or any(map(row.get, _MADE_UP)):
            return
        text = users_words(content, AGENT.is_context)
        if sub_agent:
            if text:
                self._instruct(row, sub_agent, text)
            return
        self._command = row if slash_command(text_of(content)) else None
        if text and not self._command:
            self.replies.clear()
            self.mark()
            self._prompt(row, text)

    def _queued(self, row: Json, queued: Json) -> None:
        """A prompt that came in the middle of a turn, from the user or from background work."""
        text = users_words(queued["prompt"], AGENT.is_context)
        is_typed = queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta")
        if _sub_agent(row) or not text or not (is_typed or text.startswith(AGENT.own_prompts)):
            return
        self.replies.pop(_MAIN, None)
        self.mark()
        if prompt := self._prompt({"promptId": self.memory.turn} | row, text):
            prompt.mid_turn = True
            # The row says when it was typed. The model saw it only after the rows above it.
            prompt.time = max(filter(None, (self.time, self._last_time)), default=None)

    def _prompt(self, row: Json, text: str) -> Record | None:
        """Queues a prompt to the main agent, unless the file has shown its row before."""
        if row.get("uuid") and self.count(f"row:{row['uuid']}") > 1:
            return None
        self.memory.turn = row.get("promptId")
        origin = as_object(row.get("origin") or as_object(row.get("attachment")).get("origin"))
        is_own = text.startswith(AGENT.own_prompts) or origin.get("kind") == "task-notification"
        source_id = self.number(prompt_key(text, self.memory.turn))
        by = _MAIN if is_own else Actor.USER.value
        prompt = self.prompt(_MAIN, source_id, slash_command(text) or text, by)
        prompt.row, prompt.time = row.get("uuid"), moment(row.get("timestamp")) or self.time
        return prompt

    def _instruct(self, row: Json, sub_agent: str, text: str) -> None:
        agent = AGENT.agent_name(sub_agent)
        self.replies.pop(agent, None)
        if self.count(opening_id(sub_agent)) == 1:
            self.opening(agent, sub_agent, text, sub_agent_notes(self.path).get("toolUseId"))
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

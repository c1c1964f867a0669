"""Copilot CLI's hook events, its tools and their results."""

import json
import os
from collections.abc import Callable
from typing import Any, ClassVar

import msgspec

from korg.agents.copilot import AGENT
from korg.agents.file_tools import paths_in_patch
from korg.agents.hooks import CallOutcome, Hooks, Payload, ToolUse, decoded, is_path
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_list, as_object
from korg.patterns import lazy_regex

# Only at the end of the text, where the command's own output cannot stand.
_FOOTER = lazy_regex(r"<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,9})>\s*\Z")
_CAPITAL = lazy_regex(r"[A-Z]")
# A payload does not name its event. The first of these members that it has tells which it is.
_EVENT_BY_MEMBER = {
    "tool_result": "postToolUse",
    "error": "postToolUseFailure",
    "tool_name": "preToolUse",
    "stop_reason": "agentStop",
    "prompt": "userPromptSubmitted",
    "source": "sessionStart",
    "reason": "sessionEnd",
}
# Its own names for the tools, by those that it gives to hooks which were written for Claude Code.
_OWN_NAMES = {
    "Bash": "bash",
    "Read": "view",
    "Write": "create",
    "Edit": "edit",
    "Grep": "grep",
    "Glob": "glob",
    "Agent": "task",
}
_RECENT_SESSIONS = 10
_TAIL_BYTES = 2**16


class CopilotHooks(Hooks):
    events: ClassVar = {
        "sessionStart": "session_start",
        "userPromptSubmitted": "prompt",
        "preToolUse": "call_start",
        "postToolUse": "call_end",
        "postToolUseFailure": "call_end",
        "agentStop": "stop",
        "sessionEnd": "session_end",
    }
    can_ask = can_note = can_block = True
    shells = ("bash", "powershell")
    powershells = ("powershell",)
    readers = ("view", "grep", "rg", "glob")
    editors = ("create", "edit", "str_replace_editor", "apply_patch")
    harmless = (
        *("task", "read_agent", "list_agents", "write_agent", "list_bash", "task_complete"),
        *("web_fetch", "web_search", "fetch_copilot_cli_documentation", "skill", "sql"),
        *("session_store_sql", "ask_user", "report_intent", "update_todo"),
    )

    def parse(self, fields: Json) -> Payload | None:
        fields = _snake_case(fields)
        name = next((name for key, name in _EVENT_BY_MEMBER.items() if key in fields), None)
        if name is None:
            raise ValueError("it is of no event that korg knows")
        session, sub_agent = fields["session_id"], None
        if parent := fields.get("parent_agent_id"):
            session, sub_agent = _session_of(parent), fields["agent_id"]
        tool = fields.get("tool_name", "")
        own = {
            "hook_event_name": name,
            "session_id": session,
            "transcript_path": str(AGENT.sessions / session / "events.jsonl"),
            "agent_id": sub_agent,
            "numbered_in": sub_agent,
            "tool_name": _OWN_NAMES.get(tool, tool),
            "tool_input": decoded(fields.get("tool_args", fields.get("tool_input"))),
            "tool_response": _snake_case(as_object(fields.get("tool_result"))),
            # Equal calls of one reply have one time, and would be taken for a repeated delivery.
            "timestamp": None if tool else fields.get("timestamp"),
            "source": "startup" if fields.get("source") == "new" else fields.get("source"),
        }
        if sub_agent and name == "agentStop":
            return msgspec.convert(fields | own | {"event": "sub_agent_stop"}, Payload)
        return super().parse(fields | own)

    def outcome(self, payload: Payload) -> CallOutcome:
        if payload.error is not None:
            return CallOutcome({"error": payload.error}, False)
        response = payload.tool_response
        result = tool_result(payload.tool_name, response.get("text_result_for_llm"))
        ran = response.get("result_type") == "success"
        return CallOutcome(result, ran and not result.get("exit_code"))

    def answer(self, verdict: str, reason: str) -> str:
        return json.dumps({"permissionDecision": verdict, "permissionDecisionReason": reason})

    def with_note(self, answer: str, payload: Payload, note: str) -> str:
        return json.dumps(json.loads(answer or "{}") | {"additionalContext": note})

    def transcript_lags(self, payload: Payload, has_answer: Callable[[str], bool]) -> bool:
        """It writes its log on a timer, and notes each hook's input there before it runs it."""
        if payload.answer or payload.event != "stop" or not isinstance(payload.timestamp, int):
            return super().transcript_lags(payload, has_answer)
        with open(str(payload.transcript_path), "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return b'"timestamp":%d' % payload.timestamp not in log.read()

    def paths_read(self, use: ToolUse) -> list[str]:
        several: Any = use.argument("paths") if use.tool_name in self.readers else None
        return [*super().paths_read(use), *filter(is_path, [several, *as_list(several)])]

    def paths_written(self, use: ToolUse) -> list[str]:
        if use.tool_name == "str_replace_editor" and use.command == "view":
            return []
        patch = use.argument("input") or use.argument("patch") or use.tool_input
        if use.tool_name in self.editors and isinstance(patch, str):
            return list(filter(is_path, paths_in_patch(patch)))
        return super().paths_written(use)


def tool_result(tool: str, output: Any) -> Json:
    """The result of a call, with the exit code if it is a command that has ended."""
    footer = _FOOTER.search(str(output)[-200:]) if tool in CopilotHooks.shells else None
    return {"output": output} | ({"exit_code": int(footer[1])} if footer else {})


def _snake_case(fields: Json) -> Json:
    return {_CAPITAL.sub(r"_\g<0>", key).lower(): value for key, value in fields.items()}


def _session_of(parent: str) -> str:
    """The session of a sub-agent's parent, which is that session or another of its sub-agents."""
    if not (AGENT.sessions / parent).is_dir():
        logs = sorted(AGENT.sessions.glob("*/events.jsonl"), key=lambda log: -log.stat().st_mtime)
        for log in logs[:_RECENT_SESSIONS]:
            if f'"agentId":"{parent}"'.encode() in log.read_bytes():
                return log.parent.name
    return parent

"""Cline's hook events, its tools and their results.

No hook is told the prompt that begins a turn, so that is read from the transcript.
"""

import json
import shlex
from typing import Any, ClassVar

import msgspec

from korg.agents.cline import AGENT, prompt_in
from korg.agents.file_tools import paths_in_patch
from korg.agents.hooks import CallOutcome, Hooks, Payload, ToolUse, is_path
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_object
from korg.patterns import lazy_regex

_EXITED = lazy_regex(r"Command exited with code (-?\d{1,9})\b")
# By an event's name in its payload: the name of its hook's file.
_FILE_NAMES = {
    "agent_start": "TaskStart",
    "agent_resume": "TaskResume",
    "prompt_submit": "UserPromptSubmit",
    "tool_call": "PreToolUse",
    "tool_result": "PostToolUse",
    "agent_end": "TaskComplete",
    "agent_error": "TaskError",
    "session_shutdown": "SessionShutdown",
}


class ClineHooks(Hooks):
    aliases = _FILE_NAMES
    events: ClassVar = {
        "TaskStart": "session_start",
        "TaskResume": "session_start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "call_start",
        "PostToolUse": "call_end",
        "TaskComplete": "stop",
        "TaskError": "stop",
        # It is sent whenever a turn is cut short.
        "SessionShutdown": "stop",
    }
    shells = ("run_commands",)
    readers = ("read_files", "search_codebase")
    editors = ("editor", "apply_patch")
    harmless = ("spawn_agent", "fetch_web_content", "ask_question", "submit_and_exit", "skills")

    def parse(self, fields: Json) -> Payload | None:
        if (name := _FILE_NAMES.get(fields["hookName"])) is None:
            return None
        event = self.events[name]
        sub_agent = fields["agent_id"] if fields.get("parent_agent_id") else None
        prompt = prompt_in(str(as_object(fields.get("userPromptSubmit")).get("prompt", "")))
        if (event == "prompt" and not prompt) or (sub_agent and event == "session_start"):
            return None
        session = as_object(fields.get("sessionContext")).get("rootSessionId") or fields["taskId"]
        call = as_object(fields.get("tool_call") or fields.get("tool_result"))
        own = {
            "event": "sub_agent_stop" if sub_agent and event == "stop" else event,
            "hook_event_name": name,
            "cwd": next(iter(fields["workspaceRoots"]), None),
            "session_id": session,
            "transcript_path": str(AGENT.sessions / session / f"{session}.messages.json"),
            "timestamp": fields.get("timestamp"),
            # Each turn starts with this event, while sub-agents may still be at work.
            "source": "compact",
            "prompt": prompt,
            # The client waits only for the hooks of calls, and drops the answers of the others.
            "carries_note": event == "call_start" and fields.get("iteration") == 1,
            "agent_id": sub_agent,
            "tool_name": call.get("name", ""),
            "tool_use_id": call.get("id"),
            "tool_input": tool_arguments(call.get("name"), call.get("input")),
            "tool_response": call.get("output"),
            "error": call.get("error"),
            "duration_ms": call.get("durationMs"),
            "last_assistant_message": as_object(fields.get("turn")).get("outputText"),
        }
        return msgspec.convert(own, Payload)

    def outcome(self, payload: Payload) -> CallOutcome:
        return tool_outcome(payload.tool_name, payload.tool_response, bool(payload.error))

    def answer(self, verdict: str, reason: str) -> str:
        return json.dumps({"cancel": True, "errorMessage": reason})

    def with_note(self, answer: str, payload: Payload, note: str) -> str:
        return json.dumps(json.loads(answer or "{}") | {"contextModification": note})

    def paths_read(self, use: ToolUse) -> list[str]:
        return _paths_in(use.tool_input) if use.tool_name == "read_files" else []

    def paths_written(self, use: ToolUse) -> list[str]:
        if use.tool_name == "apply_patch":
            return list(
                filter(is_path, paths_in_patch(str(use.argument("input") or use.tool_input)))
            )
        return super().paths_written(use)


def tool_arguments(tool: Any, sent: Any) -> Any:
    """A call's arguments. The commands of a shell call become one `command`, a line for each."""
    return {"command": _script(sent)} if tool in ClineHooks.shells else sent


def tool_outcome(tool: str, output: Any, is_error: bool) -> CallOutcome:
    """How a call went. It has a result for each command or file, and fails if one of them does."""
    parts = [as_object(part) for part in (output if isinstance(output, list) else [output])]
    failed = [part for part in parts if part.get("success") is False]
    result = {"output": output}
    if parts and all("query" in part for part in parts):
        result = {"output": "\n".join(str(part.get("result", "")) for part in parts)}
        if failed:
            result["error"] = failed[0].get("error")
        exited = _EXITED.match(str(result.get("error")))
        if tool in ClineHooks.shells and (exited or not failed):
            result["exit_code"] = int(exited[1]) if exited else 0
    return CallOutcome(result, not (is_error or failed))


def _script(sent: Any) -> str:
    """The client accepts a text, a program with its arguments, or a list of either."""
    if isinstance(sent, list):
        return "\n".join(map(_script, sent))
    if not isinstance(sent, dict):
        return str(sent or "")
    if isinstance(args := sent.get("args"), list) and args:
        return shlex.join(map(str, [sent.get("command"), *args]))
    return _script([sent[key] for key in ("commands", "command", "cmd") if key in sent])


def _paths_in(sent: Any) -> list[str]:
    """Every text in the arguments, as the client accepts the files to read in many layouts."""
    if isinstance(sent, dict | list):
        parts = sent.values() if isinstance(sent, dict) else sent
        return [path for part in parts for path in _paths_in(part)]
    return [sent] if is_path(sent) else []

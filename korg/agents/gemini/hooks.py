"""Gemini CLI's hook events, its tools and their results. It documents no way to ask."""

import json
from typing import ClassVar

from korg.agents.hooks import CallOutcome, Hooks, Payload, ToolUse, is_path
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_list, as_object
from korg.patterns import lazy_regex

# Only at the end of the text, where the command's own output cannot stand.
_FOOTER = lazy_regex(
    r"(?:\nExit Code: (?P<code>-?\d{1,9}))?(?:\nSignal: (?P<signal>\w+))?"
    r"(?:\nBackground PIDs: .*)?\nProcess Group PGID: \d+(?:\n</untrusted_context>)?\s*\Z"
)
_CANCELLED = lazy_regex(r"(?:<untrusted_context>\n)?Command was (?:automatically )?cancelled")


class GeminiHooks(Hooks):
    events: ClassVar = {
        "SessionStart": "session_start",
        "BeforeAgent": "prompt",
        "BeforeTool": "call_start",
        "AfterTool": "call_end",
        "AfterAgent": "stop",
        "SessionEnd": "session_end",
    }
    can_note = can_block = True
    message_key = "systemMessage"
    shells = ("run_shell_command",)
    folder_arguments = ("dir_path",)
    readers = ("read_file", "read_many_files", "list_directory", "glob", "grep_search")
    editors = ("replace", "write_file")
    harmless = (
        *("invoke_agent", "complete_task", "web_fetch", "google_web_search"),
        *("write_todos", "ask_user"),
    )

    def parse(self, fields: Json) -> Payload | None:
        return super().parse(fields | {"last_assistant_message": fields.get("prompt_response")})

    def outcome(self, payload: Payload) -> CallOutcome:
        response = as_object(payload.tool_response)
        output = response.get("llmContent")
        result = {"output": output}
        if response.get("error"):
            result["error"] = response["error"]
        if payload.tool_name in self.shells and isinstance(output, str):
            if _CANCELLED.match(output):
                return CallOutcome(result | {"interrupted": True}, False)
            if footer := _FOOTER.search(output[-1000:]):
                signal, code = footer["signal"], int(footer["code"] or 0)
                result |= {"signal": signal} if signal else {"exit_code": code}
        return CallOutcome(result, not any(map(result.get, ("error", "signal", "exit_code"))))

    def answer(self, verdict: str, reason: str) -> str:
        return json.dumps({"decision": verdict, "reason": reason})

    def paths_read(self, use: ToolUse) -> list[str]:
        several = use.argument("include") if use.tool_name == "read_many_files" else None
        return [*super().paths_read(use), *filter(is_path, as_list(several))]

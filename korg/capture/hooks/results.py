"""How a call went, read from what each client reports."""

import json
import os
import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

from korg.capture.hooks.payloads import Payload, ToolUse
from korg.capture.hooks.tools import is_shell
from korg.ledger.canonical import Json

_ROLLOUT_TAIL_BYTES = 2**21
_ROLLOUT_WAITS = (0, 0.02, 0.05, 0.1)

_LEADING_EXIT = re.compile(r"Exit code:? (-?\d{1,9})\b")
# Only at the end of the text, where the command's own output cannot stand.
_GEMINI_FOOTER = re.compile(
    r"(?:\nExit Code: (?P<code>-?\d{1,9}))?(?:\nSignal: (?P<signal>\w+))?"
    r"(?:\nBackground PIDs: .*)?\nProcess Group PGID: \d+(?:\n</untrusted_context>)?\s*\Z"
)
_GEMINI_CANCELLED = re.compile(
    r"(?:<untrusted_context>\n)?Command was (?:automatically )?cancelled"
)
_CLAUDE_REFUSED = re.compile(
    r"korg: |PreToolUse:|Hook PreToolUse:|Permission |Claude requested permissions"
    r"|The user doesn't want to|This command requires approval"
)


class Outcome(NamedTuple):
    result: Json
    success: bool


def outcome_of(client: str, payload: Payload) -> Outcome:
    return {"claude": _claude, "codex": _codex, "gemini": _gemini}[client](payload)


def refusal_of(use: ToolUse) -> Outcome | None:
    """For a call that Claude Code only lists in its batch: whether it is known not to have run."""
    told = use.tool_response
    if isinstance(told, str) and _CLAUDE_REFUSED.match(told):
        return Outcome({"denied": told}, False)
    return None


def _claude(payload: Payload) -> Outcome:
    if payload.event == "PostToolUseFailure":
        code = _leading_exit(payload.error) if is_shell(payload) else {}
        return Outcome({"error": payload.error} | code, False)
    response = payload.tool_response
    if not (is_shell(payload) and isinstance(response, dict)):
        return Outcome({"output": response}, True)
    output = "\n".join(str(response[name]) for name in ("stdout", "stderr") if response.get(name))
    if response.get("interrupted"):
        return Outcome({"output": output, "interrupted": True}, False)
    if response.get("backgroundTaskId"):
        return Outcome({"output": output, "background": True}, True)
    # Claude Code passes some other codes off as success, such as the 1 of a grep with no match.
    code = {} if response.get("returnCodeInterpretation") else {"exit_code": 0}
    return Outcome({"output": output} | code, True)


def _codex(payload: Payload) -> Outcome:
    response = payload.tool_response
    result = {"output": response}
    if is_shell(payload):
        result["exit_code"] = _rollout_exit(payload)
    elif payload.tool_name == "apply_patch":
        result |= _leading_exit(response)
    refused = isinstance(response, dict) and response.get("isError")
    return Outcome(result, not (refused or result.get("exit_code")))


def _gemini(payload: Payload) -> Outcome:
    response = payload.tool_response if isinstance(payload.tool_response, dict) else {}
    output = response.get("llmContent")
    result = {"output": output} | ({"error": response["error"]} if response.get("error") else {})
    if is_shell(payload) and isinstance(output, str):
        if _GEMINI_CANCELLED.match(output):
            return Outcome(result | {"interrupted": True}, False)
        if footer := _GEMINI_FOOTER.search(output[-1000:]):
            signal, code = footer["signal"], int(footer["code"] or 0)
            result |= {"signal": signal} if signal else {"exit_code": code}
    return Outcome(result, not any(map(result.get, ("error", "signal", "exit_code"))))


def _leading_exit(text: Any) -> Json:
    found = _LEADING_EXIT.match(text) if isinstance(text, str) else None
    return {"exit_code": int(found[1])} if found else {}


def _rollout_exit(payload: Payload) -> int | None:
    """Codex tells a hook no exit code. It writes one to its rollout at about the same moment."""
    if not (payload.transcript_path and payload.tool_use_id):
        return None
    with suppress(OSError):
        for wait in _ROLLOUT_WAITS:
            time.sleep(wait)
            if (code := _exit_in(payload.transcript_path, payload.tool_use_id)) is not None:
                return code
    return None


def _exit_in(rollout: str, call: str) -> int | None:
    with open(rollout, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _ROLLOUT_TAIL_BYTES, 0))
        lines = [line for line in file if json.dumps(call).encode() in line]
    for line in reversed(lines):
        with suppress(ValueError, KeyError, TypeError):
            item = json.loads(line)["payload"]["item"]
            if item["id"] == call:
                return int(item["exit_code"])
    return None

"""The `hooks` part of an agent: it reads what the client tells a hook, and words the answer."""

import json
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Struct

from korg.agents.protocol import Part
from korg.ledger.canonical import Json
from korg.patterns import lazy_regex
from korg.spelling import real_path

HookEvent = Literal[
    "session_start",
    "prompt",
    "call_start",
    "call_end",
    "batch_end",
    "sub_agent_stop",
    "stop",
    "session_end",
    # Not a client's event: korg sends it to find out whether an installed hook works.
    "probe",
]

PROBE = "KorgProbe"
# The prompts that korg carries out itself.
CHAT_COMMANDS = ("korg undo", "korg redo")
# The names that several clients give their events.
USUAL_EVENTS: dict[str, HookEvent] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "call_start",
    "PostToolUse": "call_end",
    "SubagentStop": "sub_agent_stop",
    "Stop": "stop",
    "SessionEnd": "session_end",
}

_LEADING_EXIT = lazy_regex(r"Exit code:? (-?\d{1,9})\b")


class ToolUse(Struct, frozen=True):
    """One tool call, as a hook is told of it."""

    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None
    # For a call without an id: the sub-agent, if its transcript counts its equal calls apart.
    numbered_in: str | None = None

    def argument(self, name: str) -> Any:
        return self.tool_input.get(name) if isinstance(self.tool_input, dict) else None

    @property
    def command(self) -> str:
        """The `command` argument as one text, also if it is a list of words."""
        command = self.argument("command") or ""
        return shlex.join(map(str, command)) if isinstance(command, list) else str(command)


class Payload(ToolUse, frozen=True, kw_only=True, dict=True):
    """What a client tells a hook, in the same terms for every client."""

    event: HookEvent
    # The client's own name for the event.
    hook_event_name: str
    cwd: str
    session_id: str = ""
    transcript_path: str | None = None
    # For a client whose calls have no id, this tells a repeated delivery from a repeated call.
    timestamp: Any = None
    # The id of this run of the installed hook, which a resident and the direct hook share.
    delivery: str | None = None
    # Why a session starts. `compact` means that it goes on with a shortened conversation.
    source: Any = None
    prompt: str = ""
    turn_id: str | None = None
    # The sub-agent that the event is about, and its transcript.
    agent_id: str | None = None
    agent_transcript_path: str | None = None
    # At a stop: the agent's final answer.
    last_assistant_message: Any = None
    # At a stop, where no transcript has them: the model, and the turn's counts by field of `Usage`.
    model: Any = None
    turn_tokens: dict[str, int] = {}
    # At a call's start: its answer is to carry the note, as no hook could answer the prompt.
    carries_note: bool = False
    error: Any = None
    duration_ms: float | None = None
    # At the end of a batch: all its calls. At a stop: the sub-agents that still work, by `id`.
    tool_calls: list[ToolUse] = []
    background_tasks: list[dict[str, Any]] | None = None

    @cached_property
    def folder(self) -> Path:
        return real_path(self.cwd)

    @property
    def answer(self) -> str:
        """The agent's final answer, or "" if the client gave none as text."""
        said = self.last_assistant_message
        return said if isinstance(said, str) and said.strip() else ""


class CallOutcome(NamedTuple):
    """How a call went: the `result` and `success` of its event."""

    result: Json
    success: bool


class Hooks(Part, ABC):
    """The defaults fit a client that sends the fields of `Payload` under the same names.

    The hook always exits with 0, and says what it has to say on stdout.
    """

    # The events to register with the client, by its names for them.
    events: ClassVar[dict[str, HookEvent]]
    # For a client whose payloads have other names for the events: by each, its key in `events`.
    aliases: ClassVar[dict[str, str]] = {}
    # Whether the client can be told to ask the user about a call.
    can_ask = False
    # The member of an answer whose text the client shows to the user, if it has one.
    message_key: str | None = None
    # Whether the answer to a prompt can add a note for the model, and can keep the prompt from it.
    can_note = False
    can_block = False
    # Whether a hook reports the end of a call that failed. If not, its transcript ends the step.
    reports_failures = True
    # The tools with which a model can have a text of its own sent as a prompt.
    prompters: tuple[str, ...] = ()
    # The client's own tools. One that is not listed may write anywhere.
    shells: tuple[str, ...]
    # Those of the shells whose commands are PowerShell.
    powershells: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    editors: tuple[str, ...] = ()
    # These change no file. Nor does one that runs a sub-agent, whose calls are steps of their own.
    harmless: tuple[str, ...] = ()
    # The arguments that hold a path.
    path_arguments: tuple[str, ...] = ("path", "file_path", "notebook_path", "dir_path")
    # The arguments that name the folder in which a command runs.
    folder_arguments: tuple[str, ...] = ()

    def parse(self, fields: Json) -> Payload | None:
        """Reads a hook's JSON. None means that korg has no use for the event.

        It may raise `KeyError`, `TypeError` or `ValueError` on JSON of the wrong shape.
        """
        event = self.events.get(fields["hook_event_name"])
        return msgspec.convert(fields | {"event": event}, Payload) if event else None

    @abstractmethod
    def outcome(self, payload: Payload) -> CallOutcome:
        """How the call went whose end `payload` reports."""

    def refusal(self, use: ToolUse) -> CallOutcome | None:
        """The outcome of a call that only the end of its batch lists, if it surely did not run."""
        return None

    def answer(self, verdict: str, reason: str) -> str:
        """What the hook prints to deny a call, or to have the client ask about it."""
        decision = {"permissionDecision": verdict, "permissionDecisionReason": reason}
        return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse"} | decision})

    def with_message(self, answer: str, message: str) -> str:
        """`answer`, which may be empty, with a message for the user."""
        if not self.message_key:
            return answer
        fields = json.loads(answer or "{}")
        earlier = fields.get(self.message_key, "")
        return json.dumps(fields | {self.message_key: f"{earlier} {message}".lstrip()})

    def with_note(self, answer: str, payload: Payload, note: str) -> str:
        """`answer`, which may be empty, with a note that the model reads beside the prompt."""
        output = {"hookEventName": payload.hook_event_name, "additionalContext": note}
        return json.dumps(json.loads(answer or "{}") | {"hookSpecificOutput": output})

    def block(self, reason: str) -> str:
        """What the hook prints to keep a prompt from the model, and show `reason` instead."""
        return json.dumps({"decision": "block", "reason": reason})

    def is_chat_command(self, payload: Payload) -> bool:
        """Whether the payload is a prompt for korg. What a sub-agent is told never is."""
        is_users = payload.event == "prompt" and not payload.agent_id
        return self.can_block and is_users and payload.prompt.strip() in CHAT_COMMANDS

    def transcript_lags(self, payload: Payload, has_answer: Callable[[str], bool]) -> bool:
        """Whether the client has yet to write to its transcript what led to the stop `payload`.

        `has_answer` reads the transcript, and tells whether its last reply is the text given.
        """
        return bool(payload.answer) and not has_answer(payload.answer)

    def may_write(self, use: ToolUse) -> bool:
        return use.tool_name not in self.readers + self.harmless

    def command_folder(self, payload: Payload) -> Path:
        """The folder in which a call's command runs."""
        named = next(filter(is_path, map(payload.argument, self.folder_arguments)), None)
        return real_path(payload.folder / named) if named else payload.folder

    def paths_read(self, use: ToolUse) -> list[str]:
        return self._paths(use) if use.tool_name in self.readers else []

    def paths_written(self, use: ToolUse) -> list[str]:
        return self._paths(use) if use.tool_name in self.editors else []

    def _paths(self, use: ToolUse) -> list[str]:
        return list(filter(is_path, map(use.argument, self.path_arguments)))


def is_path(value: Any) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def parsed(text: str | bytes) -> Any:
    """Parses a client's JSON. A whole number that is too long for `int` stays a text."""
    # The standard parser, because JavaScript clients can send half a surrogate pair.
    return json.loads(text, parse_int=lambda digits: int(digits) if len(digits) < 600 else digits)


def decoded(value: Any) -> Any:
    """A call's arguments or result, which a client may send as JSON in a text."""
    try:
        return parsed(value) if isinstance(value, str) else value
    except ValueError:
        return value


def leading_exit(text: Any) -> Json:
    """The `exit_code` member of a result, if `text` begins by naming one."""
    found = _LEADING_EXIT.match(text) if isinstance(text, str) else None
    return {"exit_code": int(found[1])} if found else {}

"""pi's session files: a header, then the entries of a tree in the order in which they were made.

All branches are read, in that order: one that the user left still cost tokens and changed files.
"""

import os
from pathlib import Path

from korg.agents.identity import prompt_key, session_name
from korg.agents.pi import AGENT
from korg.agents.pi.messages import call_outcome, typed_text
from korg.agents.transcripts.files import Unreadable, first_text, is_in_project
from korg.agents.transcripts.parser import Parser, Transcripts
from korg.agents.transcripts.records import Record, integers
from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_object

_VERSIONS = (1, 2, 3)
# Entries that count the tokens of a model call which is no reply in the conversation.
_CHORES = ("usage", "compaction", "branch_summary")
_IGNORED = (
    *("model_change", "thinking_level_change", "context_edit", "label", "session_info"),
    *("custom", "custom_message"),
)
# A `bashExecution` is a command that the user ran.
_IGNORED_ROLES = ("system", "custom", "hookMessage", "bashExecution")


class PiSession(Parser):
    name = "pi-session"
    resumes = has_header = True

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "session" and {"id", "cwd", "timestamp"} <= row.keys()

    def header(self, row: Json) -> None:
        if (version := row.get("version", 1)) not in _VERSIONS:
            raise Unreadable(f"it is a pi session of version {version}, newer than this korg")
        self.memory.session = session_name(AGENT.name, row["id"])

    def read(self, row: Json) -> None:
        if row["type"] == "message":
            self._message(row["message"])
        elif row["type"] in _CHORES:
            if row.get("usage"):
                self._inference(f"{row['timestamp']}-{row['id']}", row)
        elif row["type"] not in _IGNORED:
            self.unknown(row["type"])

    def _message(self, message: Json) -> None:
        # Old files have no ids, and pi makes some up when it opens one. A message's time stays.
        role, sent = message["role"], str(message["timestamp"])
        if role == "user":
            self.mark()
            text = typed_text(message["content"])
            self.prompt(AGENT.recorded_as, self.number(prompt_key(text, sent)), text).row = sent
        elif role == "assistant":
            self._assistant(f"{sent}-{message.get('responseId') or ''}", message)
        elif role == "toolResult":
            self.answer(message["toolCallId"], *call_outcome(message["toolName"], message))
            # A tool, such as an extension's sub-agent, may have called a model itself.
            if message.get("usage"):
                self._inference(f"{sent}-{message['toolCallId']}", message)
        elif role not in _IGNORED_ROLES:
            self.unknown(role)

    def _assistant(self, name: str, message: Json) -> None:
        self.memory.model = message.get("model")
        reply = self._inference(name, message)
        reply.success = message.get("stopReason") not in ("error", "aborted")
        reply.say("error", message.get("errorMessage"))
        for block in message["content"]:
            if block["type"] in ("text", "thinking"):
                reply.say(block["type"], block[block["type"]])
            elif block["type"] != "toolCall":
                self.unknown(block["type"])
            # pi runs no call of a reply that failed.
            elif reply.success:
                self.ask(AGENT.recorded_as, block["id"], block["name"], block["arguments"])

    def _inference(self, name: str, fields: Json) -> Record:
        reply = self.reply(AGENT.recorded_as, name)
        # pi writes an entry once, whole.
        self.replies.clear()
        reply.row = name
        counts = as_object(fields.get("usage"))
        usage = Usage.from_uncached(*integers(counts, "input", "cacheRead", "output", "cacheWrite"))
        thinking, for_an_hour = integers(counts, "reasoning", "cacheWrite1h")
        usage += Usage(thinking=thinking or None, cache_write_1h=for_an_hour or None)
        reply.used(fields.get("model") or self.memory.model, usage)
        return reply


class PiTranscripts(Transcripts):
    parser = PiSession
    described = "pi's sessions"

    def find(self, root: Path) -> list[Path]:
        paths = set(self.agent.folder.glob("sessions/*/*.jsonl"))
        if moved := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
            paths.update(Path(moved).expanduser().rglob("*.jsonl"))
        return [path for path in sorted(paths) if is_in_project(first_text(path, "cwd"), root)]

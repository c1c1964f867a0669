"""Droid's sessions: a header, then a row for each message. A sub-agent has a file of its own."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from korg.agents.droid import AGENT
from korg.agents.droid.hooks import DroidHooks
from korg.agents.identity import call_key, inference_id, opening_id, prompt_key, session_name
from korg.agents.transcripts.files import first_text, is_in_project
from korg.agents.transcripts.parser import Item, Parser, Transcripts
from korg.agents.transcripts.records import Record, integers, parsed_object, text_of, users_words
from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE
from korg.ledger.untrusted import as_list, as_object

_HOOKS = DroidHooks(AGENT)
_VERSION = 2
_BOOKKEEPING = ("todo_state", "compaction_state", "session_end")
_TOKENS = ("inputTokens", "cacheReadTokens", "outputTokens", "cacheCreationTokens")
# The suffix of the file beside a transcript that holds its tokens.
_TOTALS = ".settings.json"
# In seconds: the waits for that file, and how long before its reply a total may be written.
_TOTAL_WAITS = (0.05, 0.1, 0.2, 0.4, 0.8)
_TOTAL_MAY_LEAD = 0.2
# How the messages begin that the client sends in the user's name.
_NOTES = ("<system-reminder>", "<system-notification>", "Request interrupted by user")


class DroidSession(Parser):
    name = "droid-session"
    client = AGENT
    resumes = has_header = True
    # The prompt whose turn has not ended.
    _running: Record | None = None
    # The reply without calls that is the last message of such a turn.
    _answer: Record | None = None
    # Whether the file ends between two turns.
    _has_ended = False

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "session_start" and "id" in row

    def read(self, row: Json) -> None:
        if row["type"] == "message":
            # The others are the client's notes to the user or to the model.
            if row["message"].get("visibility", "both") == "both":
                self._answer, self._has_ended = None, False
                (self._user if row["message"]["role"] == "user" else self._assistant)(row)
        elif row["type"] == "agent_turn_outcome":
            self._running, self._answer, self._has_ended = None, None, True
        elif row["type"] not in _BOOKKEEPING:
            self.unknown(row["type"])

    def is_whole(self, reply: Record) -> bool:
        """An answer waits for the stop, when its tokens are known."""
        return reply is not self._answer

    def stopped(self, agent: str) -> None:
        """Droid writes the total in the background, so it may lack the answer for a moment."""
        answer, self._answer = self._answer, None
        if self.path and answer and answer.time:
            due = answer.time.timestamp() - _TOTAL_MAY_LEAD
            with suppress(OSError):
                for wait in _TOTAL_WAITS:
                    if self.path.with_suffix(_TOTALS).stat().st_mtime < due:
                        time.sleep(wait)

    def finish(self, *, final: bool) -> Iterator[Item]:
        if self._running:
            # `droid exec` runs no hook for its prompt.
            self._running.is_running = True
        if (reply := self.replies.get(self.agent)) and (total := self._total()):
            reply.running_total = total
            if self._has_ended:
                # The reply may have been recorded before the total included it.
                source_id = inference_id(f"total:{self.agent}:{total.total}")
                rest = self.record("inference", self.agent, source_id, INFERENCE)
                rest.args, rest.time = dict(reply.args), reply.time
                rest.running_total, rest.only_tokens = total, True
                self.queue.append(rest)
        return super().finish(final=final)

    def header(self, row: Json) -> None:
        parent = row.get("callingSessionId")
        self.memory.session = session_name(AGENT.name, parent or row["id"])
        self.memory.sub_agent = row["id"] if parent else None
        if row.get("version", _VERSION) > _VERSION:
            self.unknown(f"version {row['version']}")

    def _user(self, row: Json) -> None:
        content, sub_agent = row["message"]["content"], self.memory.sub_agent
        results = [block for block in as_list(content) if block["type"] == "tool_result"]
        for block in results:
            if call := self.calls.get(block["tool_use_id"]):
                text, success = text_of(block.get("content")), not block.get("is_error")
                outcome = _HOOKS.outcome_of(call.tool, text, success=success)
                self.answer(block["tool_use_id"], *outcome)
        text = users_words(content, lambda part: part.lstrip().startswith(_NOTES))
        if results or not text.strip():
            return
        if not sub_agent:
            self._running = self.prompt(self.agent, self.number(prompt_key(text, row["id"])), text)
            self._running.row = row["id"]
        elif self.count(opening_id(sub_agent)) == 1:
            self.opening(self.agent, sub_agent, text, None)
        else:
            self.prompt(self.agent, prompt_key(text, row["id"]), text, by=self.agent)

    def _assistant(self, row: Json) -> None:
        reply = self._answer = self.reply(self.agent, row["id"])
        reply.row = row["id"]
        reply.used(row["message"].get("modelId"), Usage())
        for block in row["message"]["content"]:
            reply.say("text", block.get("text"))
            reply.say("thinking", block.get("thinking"))
            if block["type"] == "tool_use":
                self._answer = None
                tool, args = block["name"], block.get("input", {})
                source_id = self.number(call_key(tool, args, self.memory.sub_agent))
                self.ask(self.agent, block["id"], tool, args).source_id = source_id

    def _total(self) -> Usage | None:
        """The session's tokens so far. Droid keeps no count for each reply."""
        with suppress(OSError):
            beside = self.path and self.path.with_suffix(_TOTALS).read_bytes()
            if counts := as_object((parsed_object(beside or b"") or {}).get("tokenUsage")):
                (thinking,) = integers(counts, "thinkingTokens")
                return Usage.from_uncached(*integers(counts, *_TOKENS)) + Usage(thinking=thinking)
        return None


class DroidTranscripts(Transcripts):
    parser = DroidSession
    described = "Droid's sessions"
    side_files = (_TOTALS, f"{_TOTALS}.bak")

    def find(self, root: Path) -> list[Path]:
        paths = sorted(self.agent.folder.glob("sessions/**/*.jsonl"))
        return [path for path in paths if is_in_project(first_text(path, "cwd"), root)]

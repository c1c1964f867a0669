"""Gemini CLI's chats: a header, then each message again whenever it changes."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from korg.agents.gemini import AGENT
from korg.agents.identity import call_key, opening_id, prompt_key, session_name
from korg.agents.transcripts.files import first_text, is_in_project, rows_of
from korg.agents.transcripts.parser import Item, Mark, Memory, Parser, Transcripts
from korg.agents.transcripts.records import Record, integers, moment, present, text_of, users_words
from korg.history.events import Usage
from korg.ledger.canonical import Json
from korg.ledger.untrusted import as_integer

# What happened stays in the ledger, whatever the client later makes of its chat.
_UPDATES = {"$set", "$patch", "$rewindTo"}
_ENDED = ("success", "error", "cancelled")
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,9})$", re.MULTILINE)


class GeminiChat(Parser):
    """Reads sub-agents' chats where they ran, as hooks number equal calls across a session."""

    name = "gemini-chat"
    client = AGENT
    resumes = has_header = True
    # The inference that began this sub-agent.
    _asked_by: str | None = None

    @staticmethod
    def recognises(row: Json) -> bool:
        return "sessionId" in row and "projectHash" in row

    @classmethod
    def main_files(cls, path: Path, header: Json) -> list[Path]:
        if header.get("kind") != "subagent":
            return []
        session = glob.escape(path.parent.name[:8])
        return sorted(path.parent.parent.glob(f"session-*-{session}.jsonl"))

    def read(self, row: Json) -> None:
        if row.get("type") == "user":
            self._user(row)
        elif row.get("type") == "gemini":
            self._gemini(row)
        elif row.get("type") not in ("info", "warning") and not row.keys() & _UPDATES:
            self.unknown(row.get("type") or next(iter(row), None))

    def is_whole(self, reply: Record) -> bool:
        return "completion_tokens" in reply.result

    def finish(self, *, final: bool) -> Iterator[Item]:
        # No call names a sub-agent that was cut short.
        if final and not self.memory.sub_agent:
            for path in self._sub_chats("*"):
                self._read_sub_chat(path, self.latest.get(self.agent))
        return super().finish(final=final)

    def header(self, row: Json) -> None:
        session = row["sessionId"]
        if row.get("kind") == "subagent":
            self.memory.sub_agent = session
            session = self.path.parent.name if self.path else session
        self.memory.session = session_name(AGENT.name, session)
        # An older chat is one document.
        for message in row.get("messages", []):
            self.time = moment(message.get("timestamp"))
            self.read(message)

    def _user(self, row: Json) -> None:
        content, sub_agent = row.get("displayContent") or row["content"], self.memory.sub_agent
        self.replies.clear()
        if isinstance(content, list) and any("functionResponse" in part for part in content):
            return
        if not (text := users_words(content, AGENT.is_context)):
            return
        self.mark()
        if self.count(f"message:{row['id']}") > 1:
            return
        if not sub_agent:
            self.prompt(self.agent, self.number(prompt_key(text)), text).row = row["id"]
        elif self.count(opening_id(sub_agent)) == 1:
            self.opening(self.agent, sub_agent, text, None).asked_by = self._asked_by
        else:
            self.prompt(self.agent, prompt_key(text, row["id"]), text, by=self.agent)

    def _gemini(self, row: Json) -> None:
        key = f"message:{row['id']}"
        if not self.counts[key]:
            self.reply(self.agent, row["id"]).row = row["id"]
            self.count(key)
        reply = self.replies.get(self.agent)
        if reply and reply.source_id.endswith(row["id"]):
            _fill(reply, row)
        for call in row.get("toolCalls") or []:
            self._call(call, f"{key}:{call['id']}")

    def _call(self, call: Json, key: str) -> None:
        self.time = moment(call.get("timestamp"))
        if not self.counts[key]:
            self.count(key)
            tool, args = call["name"], call.get("args", {})
            self.ask(self.agent, key, tool, args).source_id = self.number(call_key(tool, args))
        if call.get("status") in _ENDED and key in self.calls:
            for path in self._sub_chats(glob.escape(call.get("agentId") or "")):
                self._read_sub_chat(path, self.calls[key].asked_by)
            result = _result(call)
            self.answer(key, result, call["status"] == "success" and not result.get("exit_code"))

    def _sub_chats(self, pattern: str) -> list[Path]:
        if self.path is None or not pattern or "/" in pattern:
            return []
        session = self.memory.session.removeprefix(session_name(AGENT.name, ""))
        folder = self.path.parent if self.memory.sub_agent else self.path.parent / session
        return sorted(folder.glob(f"{pattern}.jsonl"))

    def _read_sub_chat(self, path: Path, asked_by: str | None) -> None:
        if self.count(f"chat:{path.stem}") > 1:
            return
        chat = GeminiChat(path, Memory())
        chat.counts, chat.memory.counted = self.counts, self.memory.counted
        chat.memory.sub_agent, chat._asked_by = path.stem, asked_by
        items = [item for row in rows_of(path) for item in chat.feed(row)]
        items += chat.finish(final=True)
        self.queue += (item for item in items if not isinstance(item, Mark))


class GeminiTranscripts(Transcripts):
    parser = GeminiChat
    described = "Gemini CLI's chats"

    def find(self, root: Path) -> list[Path]:
        chats = sorted(self.agent.folder.glob("tmp/*/chats/session-*.json*"))
        return [path for path in chats if _is_chat_of(path, root)]


def _is_chat_of(path: Path, root: Path) -> bool:
    """A chat holds the hash of the folder where it began. A file above it may name that folder."""
    chats_of = path.parent.parent
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()
    with suppress(OSError):
        return is_in_project(os.fsdecode((chats_of / ".project_root").read_bytes()).strip(), root)
    return digest in (chats_of.name, first_text(path, "projectHash"))


def _fill(reply: Record, row: Json) -> None:
    reply.result = {}
    reply.say("text", text_of(row.get("content")))
    for thought in row.get("thoughts") or []:
        reply.say("thinking", thought.get("description"))
    tokens = row.get("tokens") or {}
    read, cached, said, thought = integers(tokens, "input", "cached", "output", "thoughts")
    # Gemini counts its thinking apart from its output.
    thinking = Usage(output=thought, thinking=thought) if thought else Usage()
    # What its own tools, such as a search, gave the model to read is counted apart too.
    from_tools = Usage(input=as_integer(tokens.get("tool")) or None)
    reply.used(row.get("model"), Usage(read, cached, said) + thinking + from_tools)


def _result(call: Json) -> Json:
    parts = (
        part["functionResponse"] for part in call.get("result") or [] if "functionResponse" in part
    )
    response: Json = next((part["response"] for part in parts), {})
    output = response.get("output")
    # The client adds its line after whatever the command printed.
    codes = _EXIT_CODE.findall(str(output)) if call["name"] == "run_shell_command" else []
    code = int(codes[-1]) if codes else None
    return present(output=output, error=response.get("error"), exit_code=code)

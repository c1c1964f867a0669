"""Cursor's transcripts: messages and calls, without ids, times, tokens or results."""

import re
from pathlib import Path

from korg.agents.cursor import AGENT
from korg.agents.identity import call_key, fingerprint, prompt_key, session_name
from korg.agents.transcripts.parser import Parser, Transcripts
from korg.agents.transcripts.records import text_of
from korg.ledger.canonical import Json

_QUERY = re.compile(r"<user_query>\s*(.*?)\s*</user_query>", re.DOTALL)


class CursorTranscript(Parser):
    name = "cursor"
    partial = True

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.keys() == {"role", "message"} and isinstance(row["message"], dict)

    def fuller_session(self) -> str | None:
        return session_name(AGENT.name, self.path.stem) if self.path else None

    def read(self, row: Json) -> None:
        if self.path and not self.memory.session:
            self.memory.session = session_name(AGENT.name, f"transcript-{self.path.stem}")
        self.name_session_after(f"{AGENT.name}-transcript", row)
        if row.get("role") == "user":
            text = text_of(row["message"]["content"])
            typed = found[1] if (found := _QUERY.search(text)) else text
            self.prompt(AGENT.agent_name(), self.number(prompt_key(typed)), typed)
        elif row.get("role") == "assistant":
            self._reply(row["message"]["content"])
        elif row.get("type") != "turn_ended":
            self.unknown(row.get("type") or row.get("role"))

    def _reply(self, parts: list[Json]) -> None:
        agent = AGENT.agent_name()
        reply = self.reply(agent, self.number(fingerprint(self.memory.session)))
        for part in parts:
            if part["type"] == "tool_use":
                source_id = self.number(call_key(part["name"], part["input"]))
                self.ask(agent, source_id, part["name"], part["input"]).source_id = source_id
                self.answer(source_id, {}, True)
            else:
                reply.say("text", part.get("text"))
        # A row holds a whole reply.
        self.replies.clear()


class CursorTranscripts(Transcripts):
    parser = CursorTranscript
    described = "Cursor transcripts"

    def find(self, root: Path) -> list[Path]:
        name = re.sub("[^A-Za-z0-9]+", "-", str(root)).strip("-")
        folder = self.agent.folder / "projects" / name / "agent-transcripts"
        return sorted([*folder.glob("*.jsonl"), *folder.glob("*/*.jsonl")])

"""Gemini CLI as the builder."""

import json
from collections.abc import Sequence

from korg.agents.gemini import AGENT
from korg.agents.headless import Headless, Launch, literal_words
from korg.agents.transcripts.parser import Parser
from korg.agents.transcripts.records import integers
from korg.history.events import Usage
from korg.ledger.canonical import Json

_AGENT = AGENT.agent_name()
_POLICY = """\
[[rule]]
toolName = "run_shell_command"
decision = "allow"
allowRedirection = true
priority = 0

[[rule]]
toolName = ["web_fetch", "google_web_search"]
decision = "deny"
priority = 999
"""


class GeminiStream(Parser):
    """What it prints with `--output-format stream-json`. Sub-agents' calls are not in it."""

    name = "gemini-stream"

    @staticmethod
    def recognises(row: Json) -> bool:
        return row.get("type") == "init"

    def read(self, row: Json) -> None:
        match row["type"]:
            case "init":
                self.memory.model = row["model"]
            case "message" if row["role"] == "assistant":
                self._say(row["content"])
            case "tool_use":
                self._say("")
                self.ask(_AGENT, row["tool_id"], row["tool_name"], row["parameters"])
            case "tool_result":
                self.replies.clear()
                output = row.get("output") or row.get("error", {}).get("message", "")
                self.answer(row["tool_id"], {"output": output}, row["status"] == "success")
            case "result":
                result = {"summary": row.get("error", {}).get("message")}
                self.end(_AGENT, "result", result, row["status"] == "success")

    def _say(self, piece: str) -> None:
        reply = self.replies.get(_AGENT) or self.reply(_AGENT, self.number("reply"))
        reply.used(self.memory.model, Usage())
        reply.result["text"] = reply.result.get("text", "") + piece


class GeminiHeadless(Headless):
    package = "@google/gemini-cli"
    keys = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    logins = ("oauth_creds.json",)
    settings = ("settings.json", "google_accounts.json", "GEMINI.md", ".env", "policies")
    parser = GeminiStream

    def arguments(self, launch: Launch) -> list[str]:
        (launch.home / "korg.toml").write_text(_policy(launch.refused), "utf-8")
        moved = launch.confined_home
        policies = [(moved or launch.home) / "korg.toml"]
        # Naming a policy would otherwise take the place of the user's own.
        if (own := self.agent.folder / "policies").is_dir():
            policies.append(moved / self.agent.below / own.name if moved else own)
        return [
            *("--output-format=stream-json", "--approval-mode=auto_edit", "--skip-trust"),
            *("--extensions=none", "--allowed-mcp-server-names=none"),
            *(f"--policy={path}" for path in policies),
            *launch.model_option,
        ]

    def total(self, row: Json) -> Usage | None:
        if row.get("type") != "result":
            return None
        read, cached, total = integers(row["stats"], "input_tokens", "cached", "total_tokens")
        # Its `output_tokens` leaves out the thinking.
        return Usage(read, cached, (total or 0) - (read or 0))


def _policy(refused: Sequence[str]) -> str:
    prefixes = [" ".join(words) for words in map(literal_words, refused) if words]
    return _POLICY + "".join(
        '\n[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 999\n'
        f"commandPrefix = {json.dumps(prefix, ensure_ascii=False)}\n"
        for prefix in prefixes
    )

"""Claude Code as the builder: `claude --print`."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from korg.agents.claude.transcripts import ClaudeStream
from korg.agents.headless import Headless, Launch
from korg.agents.transcripts.records import integers
from korg.history.events import Usage
from korg.ledger.canonical import Json

_TOOLS = "Bash,Read,Edit,Write,Glob,Grep,Agent"
_TOKENS = ("inputTokens", "cacheReadInputTokens", "outputTokens", "cacheCreationInputTokens")


class ClaudeHeadless(Headless):
    package = "@anthropic-ai/claude-code"
    keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    logins = (".credentials.json",)
    settings = (".claude.json", "settings.json", "CLAUDE.md", "agents", "hooks")
    parser = ClaudeStream
    made_up_models = ("<synthetic>",)

    def arguments(self, launch: Launch) -> list[str]:
        deny = [f"Bash({pattern}{rest})" for pattern in launch.refused for rest in ("", " *")]
        return [
            *("--print", "--output-format=stream-json", "--verbose", "--no-session-persistence"),
            *("--permission-mode=acceptEdits", f"--tools={_TOOLS}", "--allowedTools=Bash"),
            # A project's own settings come with a clone, and could start hooks and servers.
            *("--setting-sources=user", "--strict-mcp-config"),
            f"--settings={json.dumps({'permissions': {'deny': deny}})}",
            *launch.model_option,
        ]

    def total(self, row: Json) -> Usage | None:
        if row.get("type") != "result":
            return None
        # Unlike `usage`, this includes the sub-agents.
        models = row["modelUsage"].values()
        return sum((Usage.from_uncached(*integers(each, *_TOKENS)) for each in models), Usage())

    def unpassed(self, refused: Sequence[str], confined: bool) -> list[str]:
        return [pattern for pattern in refused if re.search(r"[?\[]", pattern)]

    def settings_paths(self) -> list[Path]:
        moved = os.environ.get(self.agent.folder_variable)
        return super().settings_paths() + ([] if moved else [Path.home() / ".claude.json"])

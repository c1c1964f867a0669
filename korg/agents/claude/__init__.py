"""Claude Code."""

from korg.agents.protocol import Agent, Headers

# How Claude Code begins the prompt that it gives itself when background work ends.
OWN_PROMPT = "<task-notification>"


class Claude(Agent):
    name = "claude"
    title = "Claude Code"
    recorded_as = "agent:claude-code"
    parts = ("hooks", "setup", "transcripts", "headless")
    provider = "claude-code"
    credentials = (".claude", ".claude.json")
    folder_variable = "CLAUDE_CONFIG_DIR"
    context_prefixes = ("<system-reminder>", "Tool loaded.")

    def sender(self, header: Headers) -> tuple[str | None, str | None]:
        return header("x-claude-code-session-id"), header("x-claude-code-agent-id")


AGENT = Claude()

"""Google's Gemini CLI."""

from korg.agents.protocol import Agent


class Gemini(Agent):
    name = provider = "gemini"
    title = "Gemini CLI"
    recorded_as = "agent:gemini-cli"
    parts = ("hooks", "setup", "transcripts", "headless")
    credentials = (".gemini",)
    folder_variable, below = "GEMINI_CLI_HOME", ".gemini"


AGENT = Gemini()

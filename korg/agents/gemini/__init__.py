"""Google's Gemini CLI."""

from typing import ClassVar

from korg.agents.protocol import Agent


class Gemini(Agent):
    name = provider = "gemini"
    title = "Gemini CLI"
    recorded_as = "agent:gemini-cli"
    parts: ClassVar = {
        "hooks": "GeminiHooks",
        "setup": "GeminiSetup",
        "transcripts": "GeminiTranscripts",
        "headless": "GeminiHeadless",
    }
    credentials = (".gemini",)
    folder_variable, below = "GEMINI_CLI_HOME", ".gemini"


AGENT = Gemini()

"""Grok Heavy, which runs in a browser. korg imports a saved copy of its stream."""

from korg.agents.protocol import Agent


class Grok(Agent):
    name = "grok"
    title = "Grok Heavy"
    recorded_as = "agent:grok-heavy@orchestrator"
    parts = ("transcripts",)


AGENT = Grok()

"""A made-up agent that is like none of the real ones: a plugin file, and a dialect of its own."""

from korg.agents.protocol import Agent


class Quill(Agent):
    name = "quill"
    title = "Quill"
    recorded_as = "agent:quill"
    parts = ("hooks", "setup")


AGENT = Quill()

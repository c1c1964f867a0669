"""The agents that korg knows. A new agent is a folder beside this file and a line in `FOLDERS`."""

from importlib import import_module

from korg.agents.protocol import Agent, PartName
from korg.errors import KorgError
from korg.text import listed

# By the agent's name: the package that exports its `AGENT`. It is imported on first use.
FOLDERS = {
    "claude": "korg.agents.claude",
    "codex": "korg.agents.codex",
    "gemini": "korg.agents.gemini",
    "grok": "korg.agents.grok",
}


def all_agents() -> list[Agent]:
    return [import_module(folder).AGENT for folder in FOLDERS.values()]


def agents_with(part: PartName) -> list[Agent]:
    """The agents that have `part`. The part itself is not loaded."""
    return [agent for agent in all_agents() if part in agent.parts]


def agent_named(name: str, part: PartName) -> Agent:
    """Raises `KorgError` unless there is such an agent and it has `part`."""
    agent: Agent | None = import_module(FOLDERS[name]).AGENT if name in FOLDERS else None
    if agent and part in agent.parts:
        return agent
    names = listed([each.name for each in agents_with(part)], "or")
    raise KorgError(
        f"korg has no {part} for `{name}`.", f"Name {names}. `korg proxy` records other agents."
    )


def builders() -> dict[str, Agent]:
    """The agents that can build in a run, by their name as a provider."""
    return {agent.provider: agent for agent in agents_with("headless")}


def titles(part: PartName, conjunction: str) -> str:
    """The agents that have `part`, for a sentence: "A, B or C"."""
    return listed([agent.title for agent in agents_with(part)], conjunction)

"""`korg hook`."""

from korg.agents.registry import agents_with
from korg.capture.hooks import run
from korg.cli.options import argument, flag
from korg.errors import Refusal
from korg.text import listed

_NAMES = [agent.name for agent in agents_with("hooks")]


def command(
    agent: str = argument("AGENT", f"{listed(_NAMES, 'or')}.", required=True),
    everywhere: bool = flag("--global", "Record every project, not only those set up."),
) -> None:
    """Record one hook event of an agent, given as JSON on stdin.

    `korg setup` has the agent call this. A fault is logged and never fails the agent's step.
    """
    if agent not in _NAMES:
        # Not exit code 2, with which a mistyped hook would block every prompt and call.
        raise Refusal(f"korg has no hook for {agent}.", f"Name one of {', '.join(_NAMES)}.")
    run(agent, everywhere)

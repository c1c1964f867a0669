"""`korg hook`."""

from typing import Annotated

import typer

from korg.capture.hooks import EVENTS
from korg.capture.hooks.__main__ import run
from korg.errors import Refusal


def command(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="claude, codex or gemini.")],
    everywhere: Annotated[
        bool, typer.Option("--global", help="Record every project, not only those set up.")
    ] = False,
) -> None:
    """Record one hook event of an agent, given as JSON on stdin.

    `korg setup` has the agent call this. A fault is logged and never fails the agent's step.
    """
    if agent not in EVENTS:
        # Not exit code 2, with which a mistyped hook would block every prompt and call.
        raise Refusal(f"korg has no hook for {agent}.", f"Name one of {', '.join(EVENTS)}.")
    run(agent, everywhere)

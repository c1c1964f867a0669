"""`korg campaign`, and its short forms `korg --goal TASK` and `korg TASK`."""

from typing import Annotated, Any

import typer

from korg.cli.options import AsJson, Check
from korg.cli.output import can_ask
from korg.cli.running import Jobs, MaxSteps, MaxTime, MaxTokens, conduct, leading, spending
from korg.errors import KorgError
from korg.runtime.order import Order


def _flag(name: str, help: str, *short: str) -> Any:
    return typer.Option(name, *short, help=help)


def command(
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="What to do.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TASK", help="The same, as a flag.")] = None,
    goal: Annotated[
        str | None, typer.Option(metavar="TASK", help="The same, unattended: it never asks.")
    ] = None,
    check: Check = None,
    preview: Annotated[bool, _flag("--preview", "Show the diff, and land nothing.")] = False,
    yes: Annotated[
        bool, _flag("--yes", "Do not ask, and land even with no check to run.", "-y")
    ] = False,
    allow_test_changes: Annotated[
        bool, _flag("--allow-test-changes", "Land even if only the changed tests pass.")
    ] = False,
    speculative: Annotated[
        bool, _flag("--speculative", "Warm one build cache for all workers.")
    ] = False,
    jobs: Jobs = None,
    as_json: AsJson = False,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
) -> None:
    """Have five personas do a task in worktrees, and land it if the check passes.

    `korg --goal TASK` and `korg TASK` are short for this. On a terminal it asks before the plan
    runs and before the result lands, as uncommitted changes. If nothing lands, your folder is
    untouched, and `korg apply` can still land the best candidate.
    """
    from korg.runtime.campaign.rounds import run_campaign

    given = [text for text in (task, prompt, goal) if text is not None]
    if len(given) != 1:
        raise KorgError("Give one task.", 'For example: korg --goal "Fix the failing test"')
    order = Order(
        task=given[0],
        preview=preview,
        speculative=speculative,
        unchecked=yes,
        allow_test_changes=allow_test_changes,
    )
    attended = goal is None and not yes and can_ask()
    with leading(order, check, spending(max_steps, max_tokens, max_time), attended) as leader:
        conduct(leader, run_campaign, jobs, as_json)

from typing import Annotated

import typer

from korg.cli.options import AsJson, Check
from korg.cli.running import Limits, MaxSteps, MaxTime, MaxTokens, leading
from korg.errors import KorgError


def command(
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="What to do.")] = None,
    goal: Annotated[str | None, typer.Option(metavar="TASK", help="The same, as a flag.")] = None,
    check: Check = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Land even when there is no check to run.")
    ] = False,
    as_json: AsJson = False,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
) -> None:
    """Do a task in a worktree, and land it if the check passes.

    `korg --goal TASK` and `korg TASK` are short for this. The result lands as uncommitted changes.
    If it does not, your folder is untouched, and `korg apply` can still land the candidate.
    """
    from korg.cli.render.live import showing_progress
    from korg.cli.render.report import show_report
    from korg.runtime.campaign import run_campaign

    given = [text for text in (task, goal) if text is not None]
    if len(given) != 1:
        raise KorgError("Give one task.", 'For example: korg --goal "Fix the failing test"')
    with leading("campaign", given[0], check, Limits(max_steps, max_tokens, max_time)) as leader:
        with showing_progress(leader.project, leader.recorder.session):
            report = run_campaign(leader, unchecked=yes)
        show_report(leader, report, report.landed, as_json)
    raise typer.Exit(report.exit_code(report.landed))

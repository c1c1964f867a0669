"""`korg campaign`, and its short forms `korg --goal TASK` and `korg TASK`."""

from dataclasses import replace

from korg.cli.options import AsJson, Check, argument, flag, option
from korg.cli.running import (
    AllowTestChanges,
    Cluster,
    Jobs,
    MaxCost,
    MaxSteps,
    MaxTime,
    MaxTokens,
    Preview,
    Speculative,
    launch_from_flags,
    run_task,
    spending,
)
from korg.errors import KorgError

_PORT = 8080


def command(
    task: str | None = argument("TASK", "What to do."),
    prompt: str | None = option("TASK", "The same, as a flag."),
    goal: str | None = option("TASK", "The same, unattended: no approvals."),
    check: Check = None,
    preview: Preview = False,
    yes: bool = flag("--yes", "Do not ask, and land even unchecked work.", "-y"),
    allow_test_changes: AllowTestChanges = False,
    speculative: Speculative = False,
    tui: bool = flag("--tui", "Watch and steer it in a dashboard."),
    web: bool = flag("--web", "Watch and steer it in a browser."),
    port: int | None = option("N", f"The port of --web. Default: {_PORT}.", min=0, max=65535),
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
    max_cost: MaxCost = None,
) -> None:
    """Have five personas do a task in worktrees, and land it if the check passes.

    `korg --goal TASK` and `korg TASK` are short for this. On a terminal it asks before the plan
    runs and before the result lands, as uncommitted changes. If nothing lands, your folder is
    untouched, and `korg apply` can still land the best candidate.
    """
    given = [text for text in (task, prompt, goal) if text is not None]
    if len(given) > 1 or not (given or tui or web):
        raise KorgError("Give one task.", 'For example: korg --goal "Fix the failing test"')
    if tui + web + as_json > 1:
        raise KorgError("--tui, --web and --json do not go together.", "Give one of them.")
    if port is not None and not web:
        raise KorgError("--port is the port of --web.", "Add --web.")
    launch = replace(
        launch_from_flags(),
        check=check,
        limits=spending(max_steps, max_tokens, max_time, max_cost),
        jobs=jobs,
        cluster=cluster,
        preview=preview,
        speculative=speculative,
        unchecked=yes,
        allow_test_changes=allow_test_changes,
        unattended=yes or goal is not None,
    )
    task = next(iter(given), None)
    if tui:
        from korg.cli.tui import watch as watch_in_terminal

        watch_in_terminal(launch, task)
    elif web:
        from korg.cli.serve import watch as watch_in_browser

        watch_in_browser(launch, task, _PORT if port is None else port)
    else:
        run_task(launch, given[0], as_json)

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from korg.cli.options import GLOBAL, AsJson, Check
from korg.cli.output import notice
from korg.cli.running import Limits, MaxSteps, MaxTime, MaxTokens, leading
from korg.runtime.sample import copy_sample, sample_for


def command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do.")],
    check: Check = None,
    as_json: AsJson = False,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
) -> None:
    """Run one builder in place, and attest what it changed.

    It edits the folder that --repo names; `--repo .` is this one. Without --repo it works on a
    scratch copy of a bundled sample. No change, or a failing check, is exit code 1.
    """
    from korg.cli.render.live import showing_progress
    from korg.cli.render.report import show_report
    from korg.runtime.run_once import run_once, succeeded

    if GLOBAL.repo is None:
        sample = sample_for(task)
        GLOBAL.repo = Path(tempfile.mkdtemp(prefix="korg-sample-"))
        copy_sample(sample, GLOBAL.repo)
        notice(
            f"Using a scratch copy of the bundled {sample.title()} sample, in {GLOBAL.repo}. "
            "Pass --repo DIR to work on your own code."
        )
    with leading("run", task, check, Limits(max_steps, max_tokens, max_time)) as leader:
        with showing_progress(leader.project, leader.recorder.session):
            report = run_once(leader)
        show_report(leader, report, succeeded(report), as_json)
    raise typer.Exit(report.exit_code(succeeded(report)))

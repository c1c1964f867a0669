"""`korg run-once`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from korg.cli.options import GLOBAL, AsJson, Check, argument
from korg.cli.output import notice
from korg.cli.running import (
    MaxCost,
    MaxSteps,
    MaxTime,
    MaxTokens,
    launch_from_flags,
    run_task,
    spending,
)
from korg.runtime.demo import copy_sample, sample_for


def command(
    task: str = argument("TASK", "What to do.", required=True),
    check: Check = None,
    as_json: AsJson = False,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
    max_cost: MaxCost = None,
) -> None:
    """Run one builder in place, and attest what it changed.

    It edits the folder that --repo names; `--repo .` is this one. Without --repo it works on a
    scratch copy of a bundled sample. Work that `--goal` would not land is exit code 1.
    """
    if GLOBAL.repo is None:
        sample = sample_for(task)
        GLOBAL.repo = Path(tempfile.mkdtemp(prefix="korg-sample-"))
        copy_sample(sample, GLOBAL.repo)
        notice(
            f"Using a scratch copy of the bundled {sample.title()} sample, in {GLOBAL.repo}. "
            "Pass --repo DIR to work on your own code."
        )
    limits = spending(max_steps, max_tokens, max_time, max_cost)
    launch = replace(launch_from_flags(), mode="instant", check=check, limits=limits)
    run_task(replace(launch, jobs=1, unattended=True), task, as_json, kind="run-once")

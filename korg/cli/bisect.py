"""`korg bisect`."""

import math
from typing import Annotated

import typer

from korg.cli.context import reading, settings_for
from korg.cli.options import AsJson
from korg.cli.output import emit_json
from korg.cli.render.bisect import bisection_json, show_bisection, show_trial
from korg.cli.render.progress import SnapshotProgress
from korg.errors import KorgError
from korg.history.project import current_folder
from korg.history.record import project_folder
from korg.history.restore import seq_named
from korg.runtime.bisect import TrialCommand, bisect
from korg.runtime.sandbox import should_confine


def command(
    argv: Annotated[
        list[str],
        typer.Argument(
            metavar="-- CMD...", help="Exits with 0 if all is well, and with 125 if it cannot tell."
        ),
    ],
    good: Annotated[
        str | None,
        typer.Option(metavar="N", help="An event or checkpoint where it passed. Default: found."),
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="N", help="A later one where it failed. Default: now.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="A longer run fails. Default: the check's limit."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the step that broke a command, without touching your folder."""
    if not argv[0]:
        raise KorgError("The command is empty.", "Name a program: korg bisect -- make test")
    if timeout is not None and not 0 < timeout < math.inf:
        raise KorgError("The time limit must be a number of seconds above 0.", "Try --timeout 60.")
    with reading() as project:
        settings, here = settings_for(project.root), current_folder()
        ends = [None if word is None else seq_named(project, word) for word in (good, bad)]
        tested = TrialCommand(
            argv,
            timeout or settings.check.timeout_seconds,
            should_confine(settings.policy),
            str(here.relative_to(project.root)) if here.is_relative_to(project.root) else ".",
        )
        with SnapshotProgress() as progress, project.lock.held():
            present = project_folder(project, settings.snapshot).snapshot(progress)
        found = bisect(project, present, tested, ends[0], ends[1], show_trial)
        if as_json:
            emit_json(bisection_json(project, found))
        else:
            show_bisection(project, found)
    raise typer.Exit(0 if len(found.suspects) == 1 else 1)

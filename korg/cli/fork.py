"""`korg fork`."""

import os
from dataclasses import replace
from itertools import count as numbers
from pathlib import Path

from korg.cli.context import opened, reading, session_in, settings_for
from korg.cli.options import GLOBAL, AsJson, Check, DryRun, argument, flag, option
from korg.cli.output import Exit, agrees, can_ask, emit_json, err, notice, out
from korg.cli.render.forks import show_forks, show_next
from korg.cli.render.words import korg_command
from korg.cli.running import (
    AllowTestChanges,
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
    with_consent,
)
from korg.errors import KorgError, Refusal
from korg.history.project import open_fork, project_at, project_root
from korg.history.restore import seq_named, snapshot_settings
from korg.runtime.run import Launch
from korg.settings import Settings
from korg.spelling import real_path
from korg.text import one_line, some


def command(
    folder: Path | None = argument("DIR", "New or empty. Default: one beside the project."),
    seq: str | None = option("N", "A step or a checkpoint. Default: now."),
    goal: str | None = option("TASK", "Run a campaign in the new fork."),
    listing: bool = flag("--list", "List this project's forks."),
    discard: bool = flag("--discard", "Remove the fork DIR. Its history stays."),
    yes: bool = flag(
        "--yes", "Erase a fork's ignored files; with --goal, land with no check.", "-y"
    ),
    dry_run: DryRun = False,
    as_json: AsJson = False,
    check: Check = None,
    preview: Preview = False,
    allow_test_changes: AllowTestChanges = False,
    speculative: Speculative = False,
    jobs: Jobs = None,
    max_steps: MaxSteps = None,
    max_tokens: MaxTokens = None,
    max_time: MaxTime = None,
    max_cost: MaxCost = None,
) -> None:
    """Make a new folder as this one was at a step, to try another future there.

    Every command works in it. `korg diff DIR` compares, and `korg apply DIR` brings its changes
    back. Ignored files, `.env` and `.git` are not copied.
    """
    if listing + discard + (seq is not None or goal is not None) > 1 or (listing and folder):
        raise KorgError("--list, --discard and making a fork do not go together.", "Give one.")
    limits = max_steps, max_tokens, max_time, max_cost
    flags = check, preview, allow_test_changes, speculative, jobs, *limits
    if goal is None and any(flags):
        raise KorgError("A campaign's flags need a task.", "Add --goal TASK.")
    if listing:
        with reading() as project:
            show_forks(project, as_json)
    elif discard:
        _discard(folder, yes, dry_run, as_json)
    elif goal is None:
        if made := _make(seq, folder, dry_run, as_json):
            show_next(made)
    else:
        launch = replace(
            launch_from_flags(),
            check=check,
            limits=spending(*limits),
            jobs=jobs,
            preview=preview,
            speculative=speculative,
            unchecked=yes,
            allow_test_changes=allow_test_changes,
            unattended=True,
        )
        root = project_root(GLOBAL.repo)
        settings = settings_for(root, check, asking=not (yes or dry_run))
        # A dry run runs nothing, so it needs no consent.
        launch = with_consent(root, replace(launch, unconfined=dry_run), settings, goal)
        if made := _make(seq, folder, dry_run, as_json and dry_run, quiet=as_json):
            _try(goal, launch, made, as_json)


def _make(
    word: str | None, folder: Path | None, dry_run: bool, as_json: bool, quiet: bool = False
) -> Path | None:
    """The fork's folder, unless nothing more is to be said."""
    from korg.history.forks import check_place, fork_from, left_out, new_fork, source_at, source_of

    # Forking the present may be a project's first use.
    known = project_at(project_root(GLOBAL.repo))
    reads = word is not None or dry_run or (known and known.pulled)
    with reading() if reads else opened() as project:
        if project.pulled and folder is None:
            raise KorgError("A fork of a pulled history needs a folder.", "Name one: ../theirs")
        root = real_path(folder) if folder else _beside(project.root)
        check_place(root, project.home)
        seq, fork = None if word is None else seq_named(project, word), None
        if dry_run:
            source = source_at(project, seq)
        elif project.pulled:
            source = source_at(project, seq)
            with new_fork(project, source, root) as made:
                fork = made.ledger.id
        else:
            settings = Settings(snapshot=snapshot_settings(project, settings_for)[0])
            with session_in(project, "fork", settings) as recorder:
                source = source_of(recorder, seq)
                with fork_from(recorder, source, root) as made:
                    fork = made.ledger.id
        private, ignored = left_out(project, source)
    if source.forgotten:
        notice(f"`korg forget` erased these, so the fork lacks them: {some(source.forgotten)}")
    if as_json:
        facts = {"root": str(root), "fork": fork, "target": source.event.seq, "dry_run": dry_run}
        emit_json(facts | {"private": private, "ignored": ignored, "forgotten": source.forgotten})
    else:
        verb, console = "Would fork" if dry_run else "Forked", err if quiet else out
        console.print(f"{verb} event {source.event.seq} into {one_line(str(root))}.")
        if private:
            notice(f"Private files are not copied to a fork: {some(private)}")
        if ignored:
            notice(f"No snapshot holds these, so the fork lacks them: {some(ignored)}")
    # A task is not tried on a part of the files.
    if source.forgotten:
        raise Exit(1)
    return None if dry_run or as_json else root


def _beside(root: Path) -> Path:
    names = (root.with_name(f"{root.name}-fork-{number}") for number in numbers(1))
    return next(path for path in names if not (os.path.lexists(path) or project_at(path)))


def _try(goal: str, launch: Launch, root: Path, as_json: bool) -> None:
    given, GLOBAL.repo = GLOBAL.repo, root
    try:
        run_task(launch, goal, as_json)
    finally:
        GLOBAL.repo = given
        if not as_json:
            show_next(root)


def _discard(folder: Path | None, yes: bool, dry_run: bool, as_json: bool) -> None:
    from korg.history.forks import discard_fork, unstored_paths

    if folder is None:
        raise KorgError("--discard needs the fork's folder.", "`korg fork --list` shows them.")
    with open_fork(folder) as fork:
        name, unstored, event = one_line(str(fork.root)), unstored_paths(fork), None
        asks = can_ask() and not (yes or dry_run)
        if unstored and (yes or asks or dry_run):
            notice(f"No snapshot holds these, so nothing can bring them back: {some(unstored, 20)}")
        if asks and not agrees(f"Remove {name}? Its other files are stored first."):
            raise Refusal("Nothing was changed.")
        if not dry_run:
            event = discard_fork(fork, unstored if yes or asks else ())
    if as_json:
        facts = {"root": str(fork.root), "seq": event.seq if event else None, "dry_run": dry_run}
        emit_json(facts | {"erased": unstored})
    elif event:
        back = korg_command(f"rewind --seq {event.seq}", fork.root)
        out.print(f"Discarded {name}. Bring it back: {back}")
    else:
        out.print(f"Would remove {name}.")

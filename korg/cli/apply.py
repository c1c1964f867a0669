"""`korg apply`."""

from pathlib import Path

import typer

from korg.cli.context import reading, session_in, settings_for
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes, argument
from korg.cli.output import can_ask, confirm, emit_json, err, notice, out
from korg.cli.render.words import changed_paths, korg_command
from korg.errors import KorgError, Refusal
from korg.history.events import Actor
from korg.history.forks import ForkLanding
from korg.history.project import (
    Project,
    fork_origin,
    open_fork,
    parent_of,
    project_at,
    project_root,
)
from korg.history.record import Recorder
from korg.history.restore import Landing, Preview, apply, candidate_at, preview, seq_named
from korg.text import count, one_line, some


def command(
    what: str | None = argument(
        "SEQ|DIR", "A candidate that a run kept, or a fork. Default: the fork you are in."
    ),
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Land a kept candidate or a fork's changes, merged with what you have edited since.

    On a conflict nothing changes. A candidate that no check could run on needs a yes.
    """
    if what is None:
        with reading() as project:
            if not fork_origin(project):
                raise KorgError(
                    "Name a candidate or a fork to apply.",
                    "`korg status` and `korg fork --list` show them.",
                )
        what = str(project.root)
    if what.isdecimal():
        _apply_candidate(what, yes, dry_run, as_json)
    else:
        with open_fork(Path(what)) as fork:
            _apply_fork(fork, yes, dry_run, as_json)


def _apply_fork(fork: Project, yes: bool, dry_run: bool, as_json: bool) -> None:
    parent, here = parent_of(fork), project_root(GLOBAL.repo)
    if not (parent and parent.attached and parent.root.is_dir()):
        raise KorgError(
            f"The project that {fork.root} was forked from is gone or detached.",
            "If its folder has moved, see `korg projects`.",
        )
    if here not in (parent.root, fork.root) and (GLOBAL.repo or project_at(here)):
        raise KorgError(
            f"{fork.root} is a fork of {parent.root}, not of this project.",
            "Apply it from either of those folders.",
        )
    with parent, session_in(parent, "apply", settings_for(parent.root)) as recorder:
        operation = ForkLanding(fork)
        shown, landing = _show(recorder, operation), None
        if left := shown.unrestored:
            named = some([f"{path} ({reason})" for path, reason in sorted(left.items())], 20)
            notice(f"These stay in the fork, so copy the ones that you need: {named}")
        if not dry_run:
            confirm(f"Land it in {parent.root}?", yes=yes)
            landing = apply(recorder, operation, Actor.APPLY, shown.digest).event.seq
    paths = [change.path for change in shown.plan.changes]
    files = f"{count(len(paths), 'file')} in {one_line(str(parent.root))}"
    if as_json:
        facts = {"seq": landing, "fork": fork.ledger.id, "root": str(parent.root)}
        done = {"landed": not dry_run, "files_changed": len(paths), "paths": paths}
        emit_json(facts | done | {"unrestored": left})
    elif dry_run:
        out.print(f"Would change {files}.")
    else:
        back = korg_command(f"undo {landing}", None if here == parent.root else parent.root)
        out.print(f"Landed {files}; no check was run. Take it back: {back}")
    if left:
        raise typer.Exit(1)


def _apply_candidate(word: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    with reading() as project, session_in(project, "apply", settings_for(project.root)) as recorder:
        seq = seq_named(project, word)
        candidate = candidate_at(project.ledger, seq)
        shown, check = _show(recorder, Landing(candidate)), candidate.check
        if check != "passed":
            notice(f"This candidate's check {'failed' if check == 'failed' else 'could not run'}.")
        # What else kept it from landing. A run in place records none of these.
        if candidate.unresolved:
            notice(f"Conflicts between packages remain in {', '.join(candidate.unresolved)}.")
        if candidate.unfinished:
            notice("The work on this candidate was cut short.")
        if candidate.weakened:
            notice(candidate.weakened)
        landing = None
        if not dry_run:
            if check == "unavailable" and not (yes or can_ask()):
                raise Refusal(
                    "The candidate is unchecked, so nothing landed.", "Pass --yes to land it."
                )
            confirm("Land it?", yes=yes)
            landing = apply(recorder, Landing(candidate), Actor.APPLY, shown.digest).event.seq
    paths = [change.path for change in shown.plan.changes]
    if as_json:
        facts = {"seq": landing, "candidate": seq, "landed": not dry_run, "check": check}
        emit_json(facts | {"files_changed": len(paths), "paths": paths})
    elif dry_run:
        out.print(f"Would change {count(len(paths), 'file')}.")
    else:
        out.print(f"Landed {count(len(paths), 'file')}. Take it back: korg undo {landing}")


def _show(recorder: Recorder, landing: Landing | ForkLanding) -> Preview:
    shown = preview(recorder, landing)
    for change in shown.plan.changes:
        err.print(" ", changed_paths([(change.status, change.path)], 4096))
    return shown

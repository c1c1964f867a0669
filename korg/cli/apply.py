"""`korg apply`."""

from pathlib import Path

from korg.cli.context import reading, session_in, settings_for
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes, argument
from korg.cli.output import Exit, can_ask, confirm, emit_json, err, notice, out
from korg.cli.render.words import changed_paths, korg_command, show_sandbox
from korg.cli.styled import Text
from korg.errors import KorgError, Refusal
from korg.history.events import Actor, report_of_check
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
from korg.ledger.canonical import Json
from korg.runtime.landing_check import LandingCheck, check_candidate, check_fork
from korg.runtime.loop import essentials
from korg.text import count, one_line, printable, some


def command(
    what: str | None = argument(
        "SEQ|DIR", "A candidate that a run kept, or a fork. Default: the fork you are in."
    ),
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Land a kept candidate or a fork's changes, merged with what you have edited since.

    The check runs on the merged files. If it fails, they land all the same, with exit code 1.
    On a conflict nothing changes. A candidate that no check can run on needs a yes.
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
    settings, check = settings_for(parent.root), None
    with parent, session_in(parent, "apply", settings) as recorder:
        operation = ForkLanding(fork)
        shown, landing = _show(recorder, operation), None
        if left := shown.unrestored:
            named = some([f"{path} ({reason})" for path, reason in sorted(left.items())], 20)
            notice(f"These stay in the fork, so copy the ones that you need: {named}")
        if not dry_run:
            check = check_fork(parent, settings, shown)
            _confirm(f"Land it in {parent.root}?", check, yes)
            landing = apply(recorder, operation, Actor.APPLY, shown.digest).event.seq
    paths = [change.path for change in shown.plan.changes]
    files = f"{count(len(paths), 'file')} in {one_line(str(parent.root))}"
    if as_json:
        facts = {"seq": landing, "fork": fork.ledger.id, "root": str(parent.root)}
        done = {"landed": not dry_run, "files_changed": len(paths), "paths": paths}
        emit_json(facts | done | {"unrestored": left} | (check.facts() if check else {}))
    elif check is None:
        out.print(f"Would change {files}.")
    else:
        back = korg_command(f"undo {landing}", None if here == parent.root else parent.root)
        _show_landed(files, check, back)
    if left or (check and check.tests.failing):
        raise Exit(1)


def _apply_candidate(word: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    with (
        reading() as project,
        session_in(project, "apply", settings := settings_for(project.root)) as recorder,
    ):
        seq = seq_named(project, word)
        candidate = candidate_at(project.ledger, seq)
        shown = _show(recorder, Landing(candidate))
        if candidate.check != "passed":
            ending = "failed" if candidate.check == "failed" else "could not run"
            notice(f"In its run, this candidate's check {ending}.")
        # What else kept it from landing. A run in place records none of these.
        if candidate.unresolved:
            notice(f"Conflicts between packages remain in {', '.join(candidate.unresolved)}.")
        if candidate.unfinished:
            notice("The work on this candidate was cut short.")
        if candidate.weakened:
            notice(candidate.weakened)
        landing = check = None
        if not dry_run:
            check = check_candidate(project, settings, candidate, shown)
            if check.verdict == "unavailable" and not (yes or can_ask()):
                raise Refusal(
                    "The candidate is unchecked, so nothing landed.", "Pass --yes to land it."
                )
            _confirm("Land it?", check, yes)
            report = report_of_check(check.outcome.result, check.verdict == "passed")
            operation = Landing(candidate, (check.verdict, report), check.sandbox)
            landing = apply(recorder, operation, Actor.APPLY, shown.digest).event.seq
    paths = [change.path for change in shown.plan.changes]
    if as_json:
        facts: Json = {"seq": landing, "candidate": seq, "landed": not dry_run}
        facts |= {"check": candidate.check, "files_changed": len(paths), "paths": paths}
        emit_json(facts | (check.facts() if check else {}))
    elif check is None:
        out.print(f"Would change {count(len(paths), 'file')}.")
    else:
        _show_landed(count(len(paths), "file"), check, f"korg undo {landing}")
    if check and check.tests.failing:
        raise Exit(1)


def _confirm(question: str, check: LandingCheck, yes: bool) -> None:
    if check.tests.ran:
        show_sandbox(check.sandbox)
    if check.tests.failing:
        notice(f"Merged with your folder: {one_line(check.summary)}")
        err.print(Text(printable(essentials(check.outcome.output)), "dim"))
    confirm(question, yes=yes)


def _show_landed(files: str, check: LandingCheck, back: str) -> None:
    mark, style = ("✗ ", "red") if check.tests.failing else ("", "")
    out.print(Text(f"{mark}Landed {files}. {one_line(check.summary)}", style))
    out.print(f"Take it back: {back}")


def _show(recorder: Recorder, landing: Landing | ForkLanding) -> Preview:
    shown = preview(recorder, landing)
    for change in shown.plan.changes:
        err.show("  ", changed_paths([(change.status, change.path)], 4096))
    return shown

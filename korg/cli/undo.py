"""`korg undo`."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from korg.cli.checkpoints import report_change
from korg.cli.context import reading
from korg.cli.options import AsJson, DryRun, Yes
from korg.cli.output import emit_json, err, out
from korg.cli.render.preview import PATHS_SHOWN, heading, plan_json, undo_lines
from korg.cli.render.words import korg_command
from korg.cli.restoring import ConfirmOptions, ask, report, restoring_session
from korg.errors import KorgError, Refusal
from korg.history.project.projects import Project
from korg.history.read.entries import entry_of
from korg.history.read.listing import session_named
from korg.history.restore.checkpoints import (
    CHECKPOINT_EVENTS,
    require_standing,
    seq_named,
    undo_checkpoint,
)
from korg.history.restore.conflicts import Conflicted
from korg.history.restore.undo import UndoPreview, plan_undo, steps_of_session, undo
from korg.history.travel import CHECKPOINT_CREATED
from korg.ledger.events import Event
from korg.text import count, one_line, some


def command(
    seq: Annotated[
        str | None,
        typer.Argument(metavar="SEQ", help="A number from `korg log`, or a checkpoint's name."),
    ] = None,
    session: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="All steps of a session; a unique prefix is enough."),
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Reverse one step or one session, and leave later work alone.

    Your own edits stay too. On a conflict nothing changes, and korg shows where.
    """
    if not (seq or session) or (seq and session):
        raise KorgError(
            "Name either a step or a session to undo.",
            "`korg log --path .` lists the steps that changed files; `korg sessions` the sessions.",
        )
    manner = ConfirmOptions(dry_run, yes, as_json)
    with reading() as project:
        if session:
            _undo_session(project, session, manner)
            return
        event = project.ledger.event(seq_named(project, str(seq)))
        if event.type in CHECKPOINT_EVENTS:
            _undo_checkpoint(project, event, manner)
        else:
            undo_steps(project, [event.seq], manner)


def undo_steps(
    project: Project,
    seqs: list[int],
    manner: ConfirmOptions,
    *,
    session: str | None = None,
    redo: bool = False,
) -> None:
    with restoring_session(project, "undo") as recorder:
        try:
            shown = plan_undo(recorder, seqs)
            lines = [_title(project, shown, session, redo), *undo_lines(shown)]
            if manner.asks:
                ask(shown.plan, lines)
            elif session and not (manner.yes or manner.dry_run):
                _require_unshared(shown)
            event = None
            if not manner.dry_run:
                event = undo(recorder, seqs, shown, of_session=session, redo=redo)
        except Conflicted as error:
            _show_conflicts(error, manner)
            raise
    facts = {"undoes": [step.seq for step in shown.steps], "session": session, "conflicts": []}
    more = {"merged": shown.merged, "shared_with": shown.shared_with} | plan_json(shown.plan)
    way_back = korg_command(f"undo {event.seq}") if event else None
    report(event, shown.plan, lines, facts | more, manner, way_back)


def _undo_session(project: Project, prefix: str, manner: ConfirmOptions) -> None:
    session = session_named(prefix, project.ledger.sessions(prefix))
    if not (seqs := steps_of_session(project, session)):
        raise Refusal(
            f"Session {one_line(session)} has no live step in your folder that is left to undo.",
            "`korg log --all --session NAME` lists what it did.",
        )
    undo_steps(project, seqs, manner, session=session)


def _undo_checkpoint(project: Project, event: Event, manner: ConfirmOptions) -> None:
    require_standing(project, event)
    if not manner.dry_run:
        with restoring_session(project, "undo") as recorder:
            report_change(undo_checkpoint(recorder, event), manner.as_json)
    elif manner.as_json:
        emit_json({"seq": None, "dry_run": True, "name": event.body["name"]})
    else:
        verb = "deleted" if event.type == CHECKPOINT_CREATED else "created again"
        out.print(f"Dry run: the checkpoint {one_line(event.body['name'])} would be {verb}.")


def _title(project: Project, shown: UndoPreview, session: str | None, redo: bool) -> Text:
    if session:
        steps = count(len(shown.steps), "step")
        return Text.assemble(("Undo", "bold"), f" session {one_line(session)}: {steps}")
    return heading("Take back" if redo else "Undo", entry_of(project, shown.steps[0]), out.width)


def _require_unshared(shown: UndoPreview) -> None:
    """A session that only waited while another one wrote must not take that work with it."""
    if shown.shared_with:
        raise Refusal(
            "Others may have made some of this session's changes, as steps ran at the same time "
            f"({some([str(seq) for seq in shown.shared_with])}), so nothing was changed.",
            "Look at them with --dry-run; --yes undoes them all the same.",
        )


def _show_conflicts(error: Conflicted, manner: ConfirmOptions) -> None:
    if manner.as_json:
        conflicts = [asdict(conflict) for conflict in error.conflicts]
        emit_json({"seq": None, "dry_run": manner.dry_run, "paths": [], "conflicts": conflicts})
        return
    for conflict in error.conflicts[:PATHS_SHOWN]:
        err.print(Text.assemble(("  conflict   ", "red"), str(conflict)))
    if hidden := error.conflicts[PATHS_SHOWN:]:
        err.print(f"  … and {count(len(hidden), 'more conflict')}; see --json", style="dim")

"""What `korg rewind` and `korg redo` share: preview, ask, restore and report."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.text import Text

from korg.cli.context import session_in, settings_for
from korg.cli.output import can_ask, confirm, emit_json, err, notice, out
from korg.cli.render.preview import (
    heading,
    plan_json,
    plan_lines,
    preview_json,
    preview_lines,
)
from korg.cli.render.words import korg_command
from korg.errors import Refusal
from korg.history.entries import entry_of
from korg.history.previews import Remark, plan_paths
from korg.history.projects import Project
from korg.history.restoring import finish_restore, plan_recovery, undo_restore
from korg.history.rewind import Target, preview, rewind, snapshot_settings
from korg.ledger.canonical import Json
from korg.ledger.events import RESTORE_STARTED, Event
from korg.settings import Settings
from korg.text import count
from korg.workspace.restore import Plan


@dataclass(frozen=True)
class Manner:
    dry_run: bool
    yes: bool
    as_json: bool

    @property
    def asks(self) -> bool:
        return can_ask() and not (self.yes or self.dry_run)


def go_to(project: Project, target: Target, words: str, manner: Manner) -> None:
    """`words` lead the preview, as in "Rewind to before"."""
    title = heading(words, entry_of(project, target.named), out.width)
    with session_in(project, "rewind", _settings(project)) as recorder:
        approved = preview(recorder, target) if manner.asks or manner.dry_run else None
        if approved and manner.asks:
            _ask(approved.plan, [title, *preview_lines(approved)])
        if approved and manner.dry_run:
            event, done = None, approved
        else:
            event, done = rewind(recorder, target, approved)
    report = {"target": target.seq} | preview_json(done)
    undo = None if target.redoes else korg_command("redo")
    _report(event, done.plan, [title, *preview_lines(done)], report, manner, undo)


def recover(project: Project, intent: Event, manner: Manner, *, finish: bool) -> None:
    """Finish or undo a restore that was interrupted."""
    verb = "Finish" if finish else "Undo"
    title = Text(f"{verb} the restore that began at event {intent.seq}", "bold")
    carry_on = finish_restore if finish else undo_restore
    with session_in(project, "rewind", _settings(project)) as recorder:
        recovery = plan_recovery(recorder, intent, finish=finish)
        plan, edited = recovery.plan, recovery.edited
        flags = dict.fromkeys(edited, Remark("! edited since the interruption", "alarm"))
        lines = [title, *plan_lines(plan, flags)]
        if manner.asks:
            _ask(plan, lines)
        with project.lock.held():
            if (
                manner.asks
                and plan_recovery(recorder, intent, finish=finish).plan.work != plan.work
            ):
                raise Refusal(
                    "The folder changed after the preview, so nothing was restored.",
                    "Run the command again.",
                )
            event = None if manner.dry_run else carry_on(recorder, intent)
            # The latest intent holds the folder with those edits.
            resumed = project.ledger.last(type=RESTORE_STARTED) if edited else None
    undo = korg_command(f"rewind --seq {resumed.seq}") if resumed else None
    report = {"target": event.body.get("target_seq_id") if event else None, "edited": edited}
    _report(event, plan, lines, report | plan_json(plan), manner, undo)


def _settings(project: Project) -> Settings:
    snapshot, error = snapshot_settings(project, settings_for)
    if error:
        notice(f"Going on without the settings files. {error}")
    return Settings(snapshot=snapshot)


def _ask(plan: Plan, lines: Iterable[Text]) -> None:
    for line in lines:
        err.print(line)
    paths = count(len(plan_paths(plan)), "path")
    question = "No file differs. Go on?" if plan.empty else f"Restore {paths}?"
    confirm(f"{question} The present is stored first.", yes=False)


def _report(
    event: Event | None,
    plan: Plan,
    lines: list[Text],
    report: Json,
    manner: Manner,
    undo: str | None,
) -> None:
    if manner.as_json:
        emit_json({"seq": event.seq if event else None, "dry_run": manner.dry_run} | report)
        return
    for line in [] if manner.asks else lines:
        out.print(line)
    paths = count(len(plan_paths(plan)), "path")
    if event is None:
        out.print(f"Dry run: {'no file differs' if plan.empty else f'{paths} would change'}.")
        return
    outcome = "No file differed; only the timeline moved" if plan.empty else f"Restored {paths}"
    line = Text.assemble(("✓ ", "green"), f"{outcome} (event {event.seq}).")
    out.print(Text.assemble(line, (" Undo: ", "dim"), (undo, "bold")) if undo else line)

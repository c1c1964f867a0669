"""What the commands that go back share: preview, ask, restore and report."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass

from rich.text import Text

from korg.cli.context import session_in, settings_for
from korg.cli.output import can_ask, confirm, emit_json, err, notice, out
from korg.cli.render.preview import (
    heading,
    plan_json,
    plan_lines,
    preview_json,
    preview_lines,
    projections_text,
)
from korg.cli.render.words import korg_command
from korg.errors import Refusal
from korg.history.project.projects import Project
from korg.history.read.entries import entry_of
from korg.history.record.recorder import Recorder
from korg.history.restore.checkpoints import checkpoint_named
from korg.history.restore.flow import finish_restore, plan_recovery, undo_restore
from korg.history.restore.path_rewind import preview_paths, rewind_paths
from korg.history.restore.previews import Remark, plan_paths
from korg.history.restore.projections import projections_of
from korg.history.restore.rewind import RewindTarget, preview, rewind, snapshot_settings
from korg.ledger.canonical import Json
from korg.ledger.events import RESTORE_STARTED, Event
from korg.settings import Settings
from korg.text import count, one_line
from korg.workspace.restore.restoring import RestorePlan


@dataclass(frozen=True)
class ConfirmOptions:
    dry_run: bool
    yes: bool
    as_json: bool

    @property
    def asks(self) -> bool:
        return can_ask() and not (self.yes or self.dry_run)


def go_to(project: Project, target: RewindTarget, words: str, manner: ConfirmOptions) -> None:
    """`words` lead the preview, as in "Rewind to before"."""
    title = [heading(words, entry_of(project, target.named), out.width)]
    more: Json = {}
    if name := target.checkpoint:
        then = projections_of(project, checkpoint_named(project, name))
        more = {"checkpoint": name} | asdict(then)
        text = ": ".join(filter(None, (f"Checkpoint {one_line(name)}", projections_text(then))))
        title.append(Text(text, "dim"))
    with restoring_session(project, "rewind") as recorder:
        approved = preview(recorder, target) if manner.asks or manner.dry_run else None
        if approved and manner.asks:
            ask(approved.plan, [*title, *preview_lines(approved)])
        if approved and manner.dry_run:
            event, done = None, approved
        else:
            event, done = rewind(recorder, target, approved)
    facts = {"target": target.seq} | preview_json(done)
    undo = None if target.redoes else korg_command("redo")
    report(event, done.plan, [*title, *preview_lines(done)], facts | more, manner, undo)


def put_back(
    project: Project, target: RewindTarget, paths: Sequence[str], words: str, manner: ConfirmOptions
) -> None:
    """Like `go_to`, for only some paths."""
    title = heading(words, entry_of(project, target.named), out.width)
    with restoring_session(project, "rewind") as recorder:
        shown = preview_paths(recorder, target, paths)
        lines = [title, *preview_lines(shown)]
        if manner.asks:
            ask(shown.plan, lines)
        event = None if manner.dry_run else rewind_paths(recorder, target, paths, shown)[0]
    undo = korg_command(f"undo {event.seq}") if event else None
    report(event, shown.plan, lines, {"target": target.seq} | preview_json(shown), manner, undo)


def recover(project: Project, intent: Event, manner: ConfirmOptions, *, finish: bool) -> None:
    """Finish or undo a restore that was interrupted."""
    verb = "Finish" if finish else "Undo"
    title = Text(f"{verb} the restore that began at event {intent.seq}", "bold")
    carry_on = finish_restore if finish else undo_restore
    with restoring_session(project, "rewind") as recorder:
        recovery = plan_recovery(recorder, intent, finish=finish)
        plan, edited = recovery.plan, recovery.edited
        flags = dict.fromkeys(edited, Remark("! edited since the interruption", "alarm"))
        lines = [title, *plan_lines(plan, flags)]
        if manner.asks:
            ask(plan, lines)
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
    facts = {"target": event.body.get("target_seq_id") if event else None, "edited": edited}
    report(event, plan, lines, facts | plan_json(plan), manner, undo)


def restoring_session(project: Project, kind: str) -> AbstractContextManager[Recorder]:
    snapshot, error = snapshot_settings(project, settings_for)
    if error:
        notice(f"Going on without the settings files. {error}")
    return session_in(project, kind, Settings(snapshot=snapshot))


def ask(plan: RestorePlan, lines: Iterable[Text]) -> None:
    for line in lines:
        err.print(line)
    paths = count(len(plan_paths(plan)), "path")
    question = "No file differs. Go on?" if plan.empty else f"Restore {paths}?"
    confirm(f"{question} The present is stored first.", yes=False)


def report(
    event: Event | None,
    plan: RestorePlan,
    lines: list[Text],
    facts: Json,
    manner: ConfirmOptions,
    undo: str | None,
) -> None:
    if manner.as_json:
        emit_json({"seq": event.seq if event else None, "dry_run": manner.dry_run} | facts)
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

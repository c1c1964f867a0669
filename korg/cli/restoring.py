"""What the commands that restore files share: preview, ask, restore and report."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass

from korg.capture.chat import reopen_commands
from korg.cli.context import session_in, settings_for
from korg.cli.output import Exit, can_ask, confirm, emit_json, err, notice, out
from korg.cli.render.preview import (
    heading,
    preview_json,
    projections_text,
    show_conflicts,
    show_preview,
    warning_lines,
)
from korg.cli.render.words import korg_command
from korg.cli.styled import Text
from korg.history.events import (
    Actor,
    LedgerRewind,
    PathsRestored,
    RestoreUndone,
    StepUndone,
    body_of,
)
from korg.history.project import Project
from korg.history.read import STARTS, close_of, describe, entry_of, is_bookkeeping, step_before
from korg.history.record import Recorder
from korg.history.restore import (
    Conflicted,
    NothingRestored,
    Preview,
    Rewind,
    RewindTarget,
    TitledOperation,
    apply,
    checkpoint_named,
    preview,
    snapshot_settings,
)
from korg.ledger.canonical import Json
from korg.ledger.events import INFERENCE, PROMPT, Event
from korg.settings import Settings
from korg.text import count, one_line


@dataclass(frozen=True)
class ConfirmOptions:
    """The flags that decide whether a restore asks first, and how it reports."""

    dry_run: bool
    yes: bool
    as_json: bool

    @property
    def asks(self) -> bool:
        return can_ask() and not (self.yes or self.dry_run)


def run_restore(
    project: Project,
    operation: TitledOperation,
    options: ConfirmOptions,
    *,
    by: Actor = Actor.CLI,
    subtitles: Sequence[Text] = (),
    facts: Json | None = None,
    unasked: Callable[[Preview], None] | None = None,
) -> None:
    """Previews, asks, applies and reports. It exits with 1 if any path cannot be restored.

    `facts` are added to --json. `unasked` may refuse a preview that nobody has agreed to.
    """
    title = [heading(operation.title(project).text), *subtitles]
    event, approved = None, None
    try:
        with restoring_session(project, operation.session_kind, watched=options.asks) as recorder:
            if options.asks or options.dry_run:
                shown = preview(recorder, operation)
                approved = shown.digest
            if options.asks and not shown.is_futile:
                show_preview(err, title, shown)
                paths = count(len(shown.plan.paths), "path")
                question = f"Restore {paths}?" if shown.plan.paths else "No file differs. Go on?"
                confirm(f"{question} The present is stored first.", yes=False)
            if not options.dry_run:
                last_check = None if options.asks or options.yes else unasked
                event, shown = apply(recorder, operation, by, approved, last_check)
    except Conflicted as error:
        show_conflicts(error.conflicts, options.dry_run, options.as_json)
        raise
    except NothingRestored as error:
        if options.as_json:
            emit_json({"seq": None, "dry_run": False} | preview_json(error.preview))
        else:
            show_preview(out, title, error.preview)
        raise
    if options.as_json:
        outcome = {"seq": event.seq if event else None, "dry_run": options.dry_run}
        emit_json(outcome | preview_json(shown) | (facts or {}))
    else:
        if options.asks:
            for line in warning_lines(shown):
                out.print(line)
        else:
            show_preview(out, title, shown)
        out.print(_outcome(event, shown))
        for each in reopen_commands(project, event) if event else ():
            out.print(Text(each.purpose, "dim"))
            out.print(Text(f"  {each.command}", "bold"))
    if shown.unrestored:
        raise Exit(1)


def run_rewind(project: Project, target: RewindTarget, options: ConfirmOptions) -> None:
    """Rewinds. For a checkpoint, it also shows the mode, leases and run of that moment."""
    subtitles, facts = moment_of(project, target), {}
    if name := target.checkpoint:
        from korg.history.restore import projections_of

        then = projections_of(project, checkpoint_named(project, name))
        text = ": ".join(filter(None, (f"Checkpoint {one_line(name)}", projections_text(then))))
        subtitles, facts = [Text(text, "dim")], {"checkpoint": name} | asdict(then)
    run_restore(project, Rewind(target), options, subtitles=subtitles, facts=facts)


def moment_of(project: Project, target: RewindTarget) -> list[Text]:
    """A line that says which step the moment follows, if the event that names it is no step."""
    named = entry_of(project, target.named)
    begins = target.named.type in STARTS
    if target.checkpoint or target.side == "before" or not (begins or is_bookkeeping(named)):
        return []
    what = "a model turn" if named.tool == INFERENCE else "korg's bookkeeping"
    if begins:
        end = close_of(project.ledger, target.named)
        what = f"the start of step {end.seq}" if end else "the start of a step"
    where = "comes before every step"
    if step := step_before(project, target.seq):
        kind = "prompt" if step.tool == PROMPT else "step"
        told = describe(step)
        words = told.detail if step.tool == PROMPT else str(told)
        where = f"follows {kind} {step.seq}: {one_line(words, 60)}"
    return [Text(f"Event {named.seq} is {what}. That moment {where}", "yellow")]


def restoring_session(
    project: Project, kind: str, *, watched: bool = False
) -> AbstractContextManager[Recorder]:
    snapshot, error = snapshot_settings(project, settings_for)
    if error:
        notice(f"Going on without the settings files. {error}")
    return session_in(project, kind, Settings(snapshot=snapshot), watched=watched)


def _outcome(event: Event | None, done: Preview) -> Text:
    changed = len(done.plan.paths)
    paths = count(changed, "path")
    left = f"; {len(done.unrestored):,} cannot be restored" if done.unrestored else ""
    if event is None:
        return Text(
            f"Dry run: {f'{paths} would change' if changed or left else 'no file differs'}{left}."
        )
    words = f"Restored {paths}" if changed or left else "No file differed; only the timeline moved"
    line = Text.assemble(("" if left else "✓ ", "green"), f"{words}{left} (event {event.seq}).")
    only_git = {lost.place for lost in done.plan.repositories}
    match body_of(event):
        case RestoreUndone() | LedgerRewind(redoes=int()):
            return line
        # Nothing deletes a repository, so there is no way back from that alone.
        case StepUndone() | PathsRestored() if set(done.plan.paths) <= only_git:
            return line
        case body:
            way_back = "redo" if isinstance(body, LedgerRewind) else f"undo {event.seq}"
            return Text.assemble(line, (" Undo: ", "dim"), (korg_command(way_back), "bold"))

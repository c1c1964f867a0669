"""`korg exec`."""

from korg.cli.context import writing
from korg.cli.options import argument
from korg.cli.output import Exit, err, notice, show_error
from korg.cli.render.words import korg_command
from korg.cli.styled import Text
from korg.errors import KorgError
from korg.history.project import Project
from korg.history.read import entry_of, parts_elsewhere, snapshot_of, why_no_snapshot
from korg.history.record import NOT_FOUND, execute
from korg.ledger.events import Event
from korg.text import count, one_line, some
from korg.workspace.trees import same_files


def command(
    argv: list[str] = argument(
        "-- CMD...", "A program and its arguments. No shell is used.", required=True
    ),
) -> None:
    """Run any command as one step that can be rewound."""
    if not argv[0]:
        raise KorgError("The command is empty.", "Name a program: korg exec -- make test")
    with writing("exec") as (recorder, _):
        done = execute(recorder, argv)
        if done.error:
            in_quotes = done.exit_code == NOT_FOUND and len(argv[0].split()) > 1
            show_error(
                f"Cannot run {one_line(argv[0], 80)}: {done.error}.",
                "For a line of shell, use: korg exec -- sh -c 'LINE'" if in_quotes else None,
            )
        if done.newly_skipped:
            skipped = [f"{path} ({reason})" for path, reason in sorted(done.newly_skipped.items())]
            notice(f"Not in the snapshot, so changes there go unrecorded: {some(skipped)}.")
        if done.unrestorable:
            lost = some(done.unrestorable)
            notice(f"Deleted or changed, and in no snapshot, so no rewind restores: {lost}")
        if not (recorder.project.linked or recorder.project.root.exists()):
            notice(f"If the folder has moved: korg projects attach {recorder.project.name} DIR")
        err.print(_summary(recorder.project, done.event, done.exit_code))
    raise Exit(done.exit_code)


def _worktrees_changed(project: Project, event: Event) -> list[str]:
    return [project.folder_of(part).root.name for part in parts_elsewhere(project.ledger, event)]


def _summary(project: Project, event: Event, exit_code: int) -> Text:
    line = Text.assemble(("korg: ", "dim"), (f"step {event.seq}", "cyan"))
    if exit_code:
        line.append(f" (exit {exit_code})", "red")
    start = project.ledger.event(event.started or event.seq)
    entry = entry_of(project, event)
    gone = None if project.root.exists() else project.root
    if reason := why_no_snapshot(event):
        line.append(f" has no snapshot, so what it changed is unknown. {reason}", "yellow")
        if not start.has_snapshot:
            return line
    elif gone:
        line.append(" moved or deleted the project's folder.")
    elif entry.changed_files or entry.private_changes or entry.lost_git:
        private = some([change.path for change in entry.private_changes], 3)
        changed = len(entry.all_changes)
        files = some([count(changed, "file")] * bool(changed) + entry.lost_git, 3)
        line.append(f" changed {files} (private: {private})." if private else f" changed {files}.")
    elif elsewhere := _worktrees_changed(project, event):
        line.append(f" changed the worktree {some(elsewhere, 3)}.")
    elif entry.lost:
        return line.append(" changed only what cannot come back.", "yellow")
    elif same_files(project.store, snapshot_of(start), snapshot_of(event)):
        return line.append(" changed no recorded file.")
    else:
        line.append(" changed modes or folders.")
    if entry.lost:
        line.append(f" Cannot come back: {some(sorted(entry.lost), 3)}.", "yellow")
    # An undo needs to know what the step changed, and a folder to merge into.
    undo = korg_command(f"{'rewind --before' if gone or reason else 'undo'} {event.seq}", gone)
    return line.append(" Undo: ", "dim").append(undo, "bold")

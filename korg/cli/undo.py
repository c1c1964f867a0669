"""`korg undo`."""

from korg.cli.context import reading
from korg.cli.options import GLOBAL, AsJson, DryRun, Yes, argument, option
from korg.cli.output import emit_json, out
from korg.cli.restoring import ConfirmOptions, restoring_session, run_restore
from korg.cli.styled import Text
from korg.errors import KorgError
from korg.history.events import CheckpointCreated
from korg.history.project import Project
from korg.history.read import session_named
from korg.history.restore import (
    CHECKPOINT_EVENTS,
    Undo,
    folder_to_undo,
    seq_named,
    standing_change,
    undo_at,
    undo_checkpoint,
    undo_latest,
    undo_of_session,
)
from korg.ledger.events import Event
from korg.text import one_line


def command(
    seq: str | None = argument("SEQ", "A prompt's or step's number, or a checkpoint's name."),
    session: str | None = option("NAME", "All steps of a session; a unique prefix is enough."),
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take back the last prompt that changed files, or any prompt, step or session.

    Later work and your own edits stay. On a conflict nothing changes, and korg shows where.
    """
    if seq is not None and session is not None:
        raise KorgError(
            "Name either a step or a session to undo, not both.",
            "`korg prompts` lists the prompts, and `korg sessions` the sessions.",
        )
    # An unset variable in a script must not turn into the undo of something else.
    if "" in (seq, session):
        raise KorgError("The name to undo is empty.", "`korg prompts` lists the prompts.")
    options, only_here = ConfirmOptions(dry_run, yes, as_json), bool(GLOBAL.repo)
    with reading() as project:
        ended: dict[int, float] = {}
        if project.ledger.open_steps():
            # Imported here, as it loads the agents' parsers and few undos need it.
            from korg.capture.chat import close_interrupted, interruptions

            if dry_run:
                ended = interruptions(project)
            else:
                close_interrupted(project)

        def run(folder: Project, undo: Undo) -> None:
            undo.ended = ended
            line = Text(f"In the worktree {one_line(str(folder.root), 4096)}", "yellow")
            where = [] if folder is project else [line]
            unasked = undo.require_unshared if session or undo.prompt else None
            run_restore(folder, undo, options, subtitles=where, unasked=unasked)

        if session:
            name = session_named(session, project.ledger.sessions())
            folder = project if only_here else folder_to_undo(project, name)
            run(folder, undo_of_session(folder, name))
        elif not seq:
            undo_latest(project, run, only_here=only_here)
        elif (event := project.ledger.event(seq_named(project, seq))).type in CHECKPOINT_EVENTS:
            _undo_checkpoint(project, event, options)
        else:
            run(*undo_at(project, event.seq, only_here=only_here))


def _undo_checkpoint(project: Project, event: Event, options: ConfirmOptions) -> None:
    from korg.cli.checkpoints import report_change

    change = standing_change(project, event)
    if not options.dry_run:
        with restoring_session(project, "undo") as recorder:
            report_change(undo_checkpoint(recorder, event), options.as_json)
    elif options.as_json:
        emit_json({"seq": None, "dry_run": True, "name": change.name})
    else:
        verb = "deleted" if isinstance(change, CheckpointCreated) else "created again"
        out.print(f"Dry run: the checkpoint {one_line(change.name)} would be {verb}.")

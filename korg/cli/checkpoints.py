"""`korg checkpoints`."""

from dataclasses import asdict

import typer

from korg.cli.context import reading, writing
from korg.cli.options import AsJson, DryRun, Yes, argument, option
from korg.cli.output import emit_json, out
from korg.cli.render.preview import projections_text
from korg.cli.render.words import korg_command
from korg.cli.restoring import ConfirmOptions, restoring_session, run_rewind
from korg.cli.styled import Text
from korg.history.events import CheckpointCreated
from korg.history.read import Timeline, describe, entry_of
from korg.history.restore import (
    CheckpointChange,
    check_name,
    checkpoint_target,
    create_checkpoint,
    delete_checkpoint,
    list_checkpoints,
    projections_of,
    seq_named,
)
from korg.text import local_time, one_line

command = typer.Typer(add_completion=False)

_NAME = argument("NAME", "The checkpoint's name.", required=True)


@command.callback(invoke_without_command=True)
def checkpoints(ctx: typer.Context, as_json: AsJson = False) -> None:
    """Name a moment, list the names, or go back to one.

    A name works wherever a seq does, and its snapshot is never dropped.
    """
    if not ctx.invoked_subcommand:
        list_all(as_json)


@command.command()
def create(
    name: str = _NAME,
    seq: str | None = option("N", "Just after step N. Default: the present.", "--seq", "-s"),
    as_json: AsJson = False,
) -> None:
    """Give a name to the present, or to an earlier step."""
    check_name(name)
    if seq is None:
        with writing("checkpoint") as (recorder, _):
            created = create_checkpoint(recorder, name)
    else:
        with reading() as project, restoring_session(project, "checkpoint") as recorder:
            created = create_checkpoint(recorder, name, seq_named(project, seq))
    report_change(created, as_json)


@command.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the checkpoints, oldest first, with the mode, leases and run at each."""
    with reading() as project:
        timeline = Timeline(project.ledger)
        found = [
            (each, each.target_seq_id, projections_of(project, each))
            for each in list_checkpoints(project)
        ]
        if as_json:
            rows = [
                {"name": each.name, "seq": seq, "event": each.event.seq}
                | {"created": each.event.timestamp, "abandoned": not timeline.is_live(seq)}
                | asdict(then)
                for each, seq, then in found
            ]
            emit_json(rows)
            return
        if not found:
            out.print(f"No checkpoints yet. Make one: {korg_command('checkpoints create NAME')}")
        width = max((len(each.name) for each, _, _ in found), default=0)
        digits = max((len(str(seq)) for _, seq, _ in found), default=0)
        for each, seq, then in found:
            step = describe(entry_of(project, project.ledger.event(seq)))
            line = Text.assemble(
                (one_line(each.name).ljust(width), "bold"),
                (f"  {seq:>{digits}}", "cyan"),
                (f"  {local_time(each.event.timestamp, '%d %b %H:%M')}  ", "dim"),
                one_line(str(step), 50),
                ("" if timeline.is_live(seq) else "  abandoned", "yellow"),
            )
            out.print(line.append(f"  {text}", "dim") if (text := projections_text(then)) else line)


@command.command()
def restore(
    name: str = _NAME, dry_run: DryRun = False, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Rewind to a checkpoint. `korg redo` takes that back."""
    with reading() as project:
        target = checkpoint_target(project, name)
        run_rewind(project, target, ConfirmOptions(dry_run, yes, as_json))


@command.command()
def delete(name: str = _NAME, as_json: AsJson = False) -> None:
    """Free a name. No file changes, and `korg gc` may drop its snapshot from then on."""
    with reading() as project, restoring_session(project, "checkpoint") as recorder:
        report_change(delete_checkpoint(recorder, name), as_json)


def report_change(change: CheckpointChange, as_json: bool) -> None:
    name, target, event = change.name, change.target_seq_id, change.event
    created = isinstance(change, CheckpointCreated)
    if as_json:
        emit_json({"seq": event.seq, "name": name, "target": target, "deleted": not created})
        return
    if created:
        text, way = f"Checkpoint {name} names event {target}", f"checkpoints restore {name}"
    else:
        text, way = f"Deleted the checkpoint {name}", f"undo {event.seq}"
    lead = " Go back to it: " if created else " Undo: "
    done = one_line(f"{text} (event {event.seq}).")
    out.show(("✓ ", "green"), done, (lead, "dim"), (korg_command(way), "bold"))

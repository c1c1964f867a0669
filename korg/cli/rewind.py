"""`korg rewind`."""

from itertools import islice

from korg.cli.context import reading
from korg.cli.options import AsJson, DryRun, Yes, argument, flag, option
from korg.cli.output import ask, can_ask, err, out
from korg.cli.paths import in_project
from korg.cli.restoring import ConfirmOptions, moment_of, run_restore, run_rewind
from korg.cli.styled import Text
from korg.errors import KorgError, Refusal
from korg.history.project import Project
from korg.history.read import Timeline, entry_of, interrupted_restore
from korg.history.restore import PathRestore, Recovery, target_named
from korg.ledger.events import PROMPT
from korg.text import local_time

PROMPTS_SHOWN = 10


def command(
    paths: list[str] | None = argument("[-- PATH...]", "Restore only these files or folders."),
    seq: str | None = option("N", "To just after step N, or to a checkpoint.", "--seq", "-s"),
    before: str | None = option("N", "To just before step N."),
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    finish: bool = flag("--continue", "Finish a restore that was interrupted."),
    abort: bool = flag("--abort", "Undo a restore that was interrupted."),
) -> None:
    """Put the folder back as it was at any step.

    Without a step, pick from the latest prompts and commands. The present is stored first, so
    `korg redo` takes a rewind back. With paths, only those change and no step is abandoned.
    """
    if paths and seq is None and before is None:
        if (word := paths[0]).isdigit():
            raise KorgError(
                f"Say which side of step {word} you mean.",
                f"`korg rewind --before {word}` takes the step back; `--seq {word}` keeps it.",
            )
        raise KorgError(
            "Say which step to go back to.",
            "`korg rewind --seq N -- PATH...` restores paths; "
            "`korg rewind --seq NAME` a checkpoint.",
        )
    if sum((seq is not None, before is not None, finish, abort)) > 1:
        raise KorgError(
            "--seq, --before, --continue and --abort do not go together.", "Give one of them."
        )
    options = ConfirmOptions(dry_run, yes, as_json)
    with reading(recovering=finish or abort) as project:
        if finish or abort:
            intent = interrupted_restore(project)
            if intent is None:
                raise Refusal("No restore was interrupted.", "`korg status` shows where you are.")
            run_restore(project, Recovery(intent, finish), options)
            return
        step = seq if seq is not None else before
        step = str(_pick(project, options)) if step is None else step
        target = target_named(project, step, before=seq is None)
        if paths:
            named = [in_project(path, project.root, or_outside=True) for path in paths]
            run_restore(
                project, PathRestore(target, named), options, subtitles=moment_of(project, target)
            )
        else:
            run_rewind(project, target, options)


def _pick(project: Project, options: ConfirmOptions) -> int:
    from korg.cli.render.tree import entry_row
    from korg.history.sessions import newest_prompts

    timeline = Timeline(project.ledger)
    live = (each for each in newest_prompts(project) if timeline.is_live(each.entry.seq))
    here = (each for each in live if each.folder == project.folder_id)
    prompts = list(islice(here, PROMPTS_SHOWN))[::-1]
    hint = "Name one: `korg rewind --before N`, or `--seq N` for just after it."
    if not prompts:
        if (prompt := project.ledger.last(tool=PROMPT)) and prompt.imported:
            raise KorgError(
                "Imported sessions have no snapshots, so there is no prompt to go back to.",
                "After `korg setup`, new sessions have them.",
            )
        raise KorgError(
            "There is no prompt or command on the live timeline to go back to.",
            "`korg log --all` shows every step, and `korg redo` takes a rewind back.",
        )
    console = err if can_ask() or options.as_json else out
    digits = len(str(prompts[-1].entry.seq))
    for each in prompts:
        when = local_time(each.entry.event.timestamp, "%d %b %H:%M")
        lead = Text.assemble((f"{each.entry.seq:>{digits}} ", "cyan"), (f"{when}  ", "dim"))
        console.print(
            entry_row(lead, entry_of(project, each.entry.event), changes=each.changes(timeline))
        )
    if not can_ask():
        raise KorgError("There is no terminal to pick a step on.", hint)
    listed = [each.entry.seq for each in prompts]
    while True:
        step = ask("Go back to before which step?", default=listed[-1], type=int)
        if step in listed:
            return int(step)
        err.print("Type one of the numbers on the left, or press Ctrl-C.")
